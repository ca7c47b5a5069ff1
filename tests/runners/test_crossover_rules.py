"""The rules against reference figures, literal equations and the table of work."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from ledger.runners.crossover import equations, rules
from ledger.runners.crossover.mechanics import Bench
from ledger.runners.crossover.network import ARCHITECTURES, build
from ledger.runners.crossover.rule import Batch
from ledger.runners.nets.adam import Adam

RULES = rules.bundled()
BENCH = Bench(check="", seed=3)


def rule_on(network, method, **params):
    params |= {"method": method, "network": "miniCNN", "rate": 0.01, "epochs": 1, "seed": 0}
    return RULES[method](network, RULES[method].settings_type.parse(params))


def assert_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert (one - other).norm() <= 1e-9 * other.norm()


@pytest.mark.parametrize(
    ("name", "depth", "parameters", "macs"),
    [
        ("miniCNN", 3, 79_690, 11_247_616),
        ("VGGlike", 5, 3_859_210, 192_303_104),
        ("VGG16", 16, 33_638_218, 332_111_872),
    ],
)
def test_the_networks(name, depth, parameters, macs):
    network = build(ARCHITECTURES[name], 0)
    assert (len(network.layers), network.macs) == (depth, macs)
    assert sum(tensor.numel() for tensor in network.parameters) == parameters
    for layer in network.layers[1], network.layers[-1]:
        standard = layer.weight * math.sqrt(layer.weight.numel() / len(layer.bias))
        assert standard.std() == pytest.approx(1, abs=0.02)
        assert standard.abs().max() == pytest.approx(2 / 0.87962566, abs=0.02)


@pytest.mark.parametrize(
    ("method", "weights", "biases"),
    [
        ("bp", [2.097785965, 13.37880424, 40.85260420], [0.4718831229, 0.4849841117, 0.4864378203]),
        ("dp", [2.098742918, 13.31538506, 40.85260420], [0.4681358021, 0.4815907798, 0.4864378203]),
    ],
)
def test_gradient_norms_that_the_authors_code_gives(method, weights, biases):
    random, network = np.random.default_rng(0), build("64p 64p", 0, dtype=torch.float64)
    for layer, fan_in in zip(network.layers, (27, 576, 4096), strict=True):
        layer.weight.copy_(torch.tensor(random.standard_normal(layer.weight.shape) / fan_in**0.5))
        layer.bias.copy_(torch.tensor(random.uniform(-0.1, 0.1, len(layer.bias))))
    images = torch.tensor(random.standard_normal((4, 3, 32, 32)))
    targets = F.one_hot(torch.tensor(random.integers(0, 10, 4)), 10).double()
    batch = Batch(images, targets, torch.empty(0))
    lesson = rule_on(network, method).teach(batch)
    norms = [float(gradient.norm()) for gradient in lesson.gradients]
    assert float(lesson.loss) == pytest.approx(2.272057776, rel=1e-8)
    assert norms[::2] == pytest.approx(weights, rel=1e-8)
    assert norms[1::2] == pytest.approx(biases, rel=1e-8)
    assert_close(lesson.gradients[-2:], equations.loss_gradients(network, batch)[-2:])


@pytest.mark.parametrize(
    ("name", "passes"),
    [("VGG16", 16), ("VGG16", 15), ("VGGlike", 16), ("VGGlike", 7), ("miniCNN", 1)],
)
def test_dual_propagations_waves_equal_the_literal_passes(name, passes):
    network = build(ARCHITECTURES[name], 1, width=1 / 16, gain=1.5, dtype=torch.float64)
    batch, depth, beta = BENCH.batch(size=2), len(network.layers), 0.1
    free = equations.states(network, batch.images)
    plus = list(free)
    for _ in range(passes):
        for i in range(1, depth):
            feedback = equations.feedback(network, i, plus[i + 1] - free[i + 1], plus[i])
            plus[i] = (equations.affine(network, i - 1, free[i - 1]) + feedback).relu()
        plus[depth] = free[depth] - beta * (free[depth].softmax(1) - batch.targets)
    signals = [(free[i] - plus[i]) / beta for i in range(1, depth + 1)]
    expected = equations.local_gradients(network, free, signals)
    found = rule_on(network, "dp", passes=passes).teach(batch).gradients
    for one, other in zip(found, expected, strict=True):
        torch.testing.assert_close(one, other, rtol=1e-9, atol=1e-12)
    assert (found[0].norm() > 1e-6) == (passes >= depth)


def test_pepitas_hidden_rules():
    rule, batch = BENCH.rule(RULES["pepita"]), BENCH.batch()
    network, size = rule.network, len(batch.images)
    first = equations.states(network, batch.images)
    echo = (first[-1].softmax(1) - batch.targets) @ rule.projection
    second = equations.states(network, batch.images + echo.view(-1, 32, 32, 3).movedim(3, 1))
    gradients = rule.teach(batch).gradients
    for index, layer in enumerate(network.layers[:3]):
        before, after = (
            F.conv2d(states[index], layer.weight, layer.bias, padding=1).relu().flatten(2)
            for states in (first, second)
        )
        patches = F.unfold(second[index], 3, padding=1)
        by_weight = torch.einsum("nop,nkp->ok", before - after, patches) / size / patches.shape[2]
        expected = [by_weight.reshape(layer.weight.shape), (before - after).mean((0, 2))]
        assert_close(gradients[2 * index : 2 * index + 2], expected)
    assert_close(gradients[6:8], equations.readout_correlation(first[4] - second[4], second[3]))


def test_equilibrium_propagations_hidden_rules():
    rule, batch = BENCH.rule(RULES["ep"]), BENCH.batch(size=2)
    batch = Batch(batch.images, batch.targets, torch.tensor(-1))
    free, nudged = (
        equations.local_gradients(rule.network, states, states[1:])
        for states in equations.equilibria(rule.network, batch, rule.settings, -0.5)
    )
    expected = [(before - after) / -0.5 for before, after in zip(free, nudged, strict=True)]
    assert_close(rule.teach(batch).gradients, expected)
    assert set(rule.draw(50, 2, torch.Generator()).tolist()) == {-1, 1}


def test_direct_feedback_reaches_each_layer_through_its_own_map():
    rule, batch = BENCH.rule(RULES["dfa"]), BENCH.batch()
    states = equations.states(rule.network, batch.images)
    error = states[-1].softmax(1) - batch.targets
    signals = [
        (error @ direct).view(state.movedim(1, -1).shape).movedim(-1, 1) * (state > 0)
        for direct, state in zip(rule.maps, states[1:], strict=False)
    ]
    expected = equations.local_gradients(rule.network, states, [*signals, error])
    assert_close(rule.teach(batch).gradients, expected)


def test_sdil_starts_at_four_times_the_instruction_and_ties_clean_kp():
    sdil, calibration = BENCH.rule(RULES["sdil"]), BENCH.batch("calibration", 64)
    sdil.calibrate(calibration.images, calibration.targets)
    ratios = sdil.diagnose(calibration)["realised_traffic_ratio"]
    assert list(map(float, ratios)) == pytest.approx([4] * 4)
    batch = BENCH.batch()
    assert_close(sdil.teach(batch).gradients, BENCH.rule(RULES["kp"]).teach(batch).gradients)


def test_forward_forward_scores_candidates_without_the_first_layer():
    rule, batch = BENCH.rule(RULES["ff"]), BENCH.batch(size=2)
    for learner, counted in ((0, [0]), (2, [1, 2])):
        rule.begin(learner)
        scores, _ = rule.evaluate(batch.images, batch.targets)
        state, goodness = batch.images.clone(), []
        state[:, 0, 0, :10] = torch.eye(10)[7].double() * batch.images.max()
        for index in range(3):
            length = state.flatten(1).norm(dim=1).view(-1, 1, 1, 1)
            state = equations.affine(rule.network, index, state / (length + 1e-4)).relu()
            goodness.append(state.square().mean((1, 2, 3)))
        assert_close([scores[:, 7]], [sum(goodness[index] for index in counted)])


def test_adam_is_torchs():
    ours, theirs = torch.ones(5, dtype=torch.float64), torch.ones(5, dtype=torch.float64)
    adam, reference = Adam([ours], 0.03), torch.optim.Adam([theirs], 0.03)
    for step in range(4):
        theirs.grad = (ours + torch.arange(5) * step).sin()
        adam.step([theirs.grad])
        reference.step()
    assert_close([ours], [theirs])


M, ABOVE_FIRST, POOLED, FIRST = 11_247_616, 9_478_144, 9_437_184, 1_769_472


@pytest.mark.parametrize(
    ("method", "row"),
    [
        ("bp", (1, 1, 0, M + ABOVE_FIRST, M, 0, 1)),
        ("fa", (1, 1, 0, M + ABOVE_FIRST, M, 0, 1)),
        ("kp", (1, 1, 0, M + ABOVE_FIRST, M, ABOVE_FIRST, 1)),
        ("sdil", (1, 1, 0, M + ABOVE_FIRST, M, ABOVE_FIRST, 1)),
        ("dfa", (1, 1, 0, M + 10 * (16384 + 4096), M, 0, 1)),
        ("pepita", (2, 2, 0, 2 * M + 30_720, M, 0, 2)),
        ("ff", (2, 2, 0, 2 * (FIRST + POOLED), 2 * POOLED, 0, 2)),
        ("ep", (1, 0, 24, 24 * (M + ABOVE_FIRST), 2 * M, 0, 4)),
        ("dp", (1, 1, 16, M + 16 * (M + ABOVE_FIRST + POOLED), M, 0, 1)),
    ],
)
def test_work_by_definition_and_as_executed(method, row):
    rule = rule_on(build("64p 64p", 0), method)
    rule.begin(1 if method == "ff" else 0)
    work = rule.work()
    assert row == (
        *(work.presentations, work.forwards, work.relaxation_steps, work.affine_macs),
        *(work.correlation_macs, work.feedback_correlation_macs, work.task_loss_queries),
    )
    images, targets = torch.randn(64, 3, 32, 32), torch.eye(10)[torch.arange(64) % 10]
    rule.calibrate(images, targets)
    with FlopCounterMode(display=False) as counter:
        rule.teach(Batch(images[:1], targets[:1], rule.draw(1, 1, torch.Generator())[0]))
    assert counter.get_total_flops() == 2 * rule.executed_macs()
