import math
from functools import cache

import numpy as np
import pytest
import torch
from support.tape import capture_on_tape

from ledger import Cell
from ledger.runners.datasets import fashion_mnist
from ledger.runners.equilibrium import spectral, train, training
from ledger.runners.equilibrium.data import Data
from ledger.runners.equilibrium.learner import Learner
from ledger.runners.equilibrium.settings import Settings

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif("not torch.cuda.device_count()"))]
CONV32_RATES = [0.0625, 0.0375, 0.025, 0.02, 0.0125]
TINY = {"channels": [4, 8], "inference_iterations": 4, "training_iterations": 3, "batch_size": 16}
SHORT = TINY | {"epochs": 2, "train_size": 40, "validation_size": 20}

# Norms of the second step's gradients, from the authors' code in float64: weights, then biases.
REFERENCE = {
    "conv28 positive": (
        {"rates": CONV32_RATES[:3]},
        [3.76511484, 87.945294129, 105.45896383],
        [1.3865765131, 4.8586500607, 5.5515681324],
    ),
    "conv28 negative": (
        {"rates": CONV32_RATES[:3], "estimator": "negative"},
        [12.033407991, 400.73854169, 395.32304095],
        [8.4921306633, 20.166253541, 18.462570377],
    ),
    "conv32 centered": (
        {"network": "conv32", "channels": [8, 16, 16, 16], "estimator": "centered"},
        [0.11495631528, 0.53145431302, 0.81822105891, 1.443249459, 1.3087251674],
        [0.034287038943, 0.081561131088, 0.1088584641, 0.36460275433, 0.90376222012],
    ),
}

needs_data = pytest.mark.skipif(
    not fashion_mnist.DEBIAN_FOLDER.is_dir(), reason="no dataset-fashion-mnist"
)
read_once = cache(lambda part: fashion_mnist.read(fashion_mnist.DEBIAN_FOLDER, part)[:3000])


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setattr(fashion_mnist, "load", lambda _, part: read_once(part))
    return lambda params, **cell: train(Cell(SHORT | params, **{"dir": tmp_path} | cell))


def start(params, device="cpu", stacked=False):
    """A learner whose optimiser keeps the gradients it is given, in `learner.seen`."""
    learner = Learner(Settings.parse({"precision": "float64"} | params), torch.device(device))
    learner.stack_phases = stacked
    learner.seen = [torch.zeros_like(parameter) for parameter in learner.network.parameters]
    step = learner.optimiser.step

    def keep_and_step(gradients):
        torch._foreach_copy_(learner.seen, gradients)
        step(gradients)

    learner.optimiser.step = keep_and_step
    learner.prepare([learner.settings.batch_size], [learner.settings.batch_size])
    learner.begin_epoch(0)
    return learner


def draw_batch(learner, rng):
    size, like = learner.settings.batch_size, learner.network.parameters[0]
    images = rng.standard_normal((size, *learner.network.layers[0].input_shape))
    return like.new_tensor(images), like.new_tensor(np.eye(10)[rng.integers(0, 10, size)])


def after_steps(count, **params):
    learner, rng = start(TINY | params), np.random.default_rng(1)
    for _ in range(count):
        learner.train(*draw_batch(learner, rng))
    return learner


def same_weights(one, other):
    return all(map(torch.equal, one.network.parameters, other.network.parameters))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@pytest.mark.parametrize("case", REFERENCE)
def test_gradients_match_the_authors_code(case, as_on_a_gpu, device, monkeypatch):
    monkeypatch.setattr(spectral, "pays_off", lambda _: device == "cpu" and not as_on_a_gpu)
    monkeypatch.setattr(spectral, "EXAMPLES_AT_ONCE", 3)
    params, weights, biases = REFERENCE[case]
    learner = start(params | {"batch_size": 4}, device, stacked=as_on_a_gpu)
    rng = np.random.default_rng(0)
    for layer in learner.network.layers:
        weight = torch.tensor(rng.uniform(-1, 1, layer.weight.shape))
        weight /= math.sqrt(weight.numel() / len(layer.bias))
        if weight.dim() == 2:  # the authors flatten by channel first
            weight = weight.view(*layer.input_shape, 10).permute(1, 2, 0, 3).flatten(0, 2)
        layer.weight.copy_(weight)
        layer.bias.copy_(torch.tensor(rng.uniform(-0.1, 0.1, len(layer.bias))))
    for _ in range(2):
        learner.train(*draw_batch(learner, rng))
    norms = [gradient.norm().item() for gradient in learner.seen]
    assert norms[0::2] == pytest.approx(weights, rel=1e-7)
    assert norms[1::2] == pytest.approx(biases, rel=1e-7)


def test_random_sign_is_positive_or_negative_by_a_fair_coin():
    learners = [start(TINY | {"estimator": name}) for name in ("positive", "negative")]
    batch = draw_batch(learners[0], np.random.default_rng(0))
    coin = start(TINY | {"estimator": "random_sign", "rates": [0, 0, 0]})
    for learner in learners:
        learner.train(*batch)
    picks = []
    for epoch in range(40):
        coin.begin_epoch(epoch)
        coin.train(*batch)
        picks.append(
            [torch.equal(coin.seen[2], learner.seen[2]) for learner in learners].index(True)
        )
    assert 10 < sum(picks) < 30


def test_conv32_follows_its_cosine_schedule():
    learner = Learner(Settings.parse({"network": "conv32", "channels": [2, 2, 2, 2]}), CPU)
    learner.begin_epoch(25)
    expected = [2e-6 + (rate - 2e-6) * (1 + 0.5**0.5) / 2 for rate in CONV32_RATES]
    assert learner.optimiser.rates.tolist() == pytest.approx(np.repeat(expected, 2))


@pytest.mark.parametrize("disturbance", ["layer_state", "update_offset"])
def test_the_oracle_equals_clean_and_raw_does_not(disturbance):
    clean, oracle, raw = (
        after_steps(3, disturbance=disturbance, condition=condition, ratio=0.1)
        for condition in ("clean", "oracle", "raw")
    )
    assert same_weights(clean, oracle)
    assert not same_weights(clean, raw)


@pytest.mark.parametrize(
    ("disturbance", "condition", "tolerance"),
    [("layer_state", "raw", 1e-9), ("layer_state", "noise", 0.05), ("update_offset", "raw", 1e-9)],
)
def test_the_disturbance_starts_at_its_ratio(disturbance, condition, tolerance):
    rule = after_steps(1, disturbance=disturbance, condition=condition, ratio=0.3).rule
    assert rule.residual_ratio() == pytest.approx(0.3, rel=tolerance)
    assert rule.neutral_observations == 0


def test_the_dynamics_never_see_the_bias():
    clean, raw = (
        after_steps(2, condition=condition, ratio=4, rates=[0, 0, 0])
        for condition in ("clean", "raw")
    )
    assert clean.take_scores(32) == raw.take_scores(32)


def test_predictors_see_one_batch_then_freeze_and_the_affine_one_leaves_least():
    constant, innovation, first_step = (
        after_steps(steps, condition=condition, ratio=0.1, batch_size=128).rule
        for steps, condition in [(2, "constant"), (2, "innovation"), (1, "innovation")]
    )
    assert constant.neutral_observations == innovation.neutral_observations == 128
    assert all(map(torch.equal, innovation.calibration, first_step.calibration))
    assert innovation.residual_ratio() < constant.residual_ratio() / 2 < 0.1 / 2


def test_one_neutral_probe_removes_a_fixed_offset():
    constant, innovation = (
        after_steps(3, disturbance="update_offset", condition=condition, ratio=1)
        for condition in ("constant", "innovation")
    )
    assert same_weights(constant, innovation)
    assert constant.rule.neutral_observations == 1
    assert constant.rule.residual_ratio() < 1e-14


@needs_data
@pytest.mark.parametrize(
    "params",
    [
        {"condition": "noise", "estimator": "random_sign", "schedule_epochs": 2},
        {"condition": "innovation"},
        {"condition": "constant", "disturbance": "update_offset", "estimator": "centered"},
    ],
)
def test_a_recorded_step_replays_to_the_same_result(params, run, monkeypatch):
    params = params | {"ratio": 0.1, "precision": "float64"}
    monkeypatch.setattr(spectral, "pays_off", lambda _: False)
    direct = run(params)
    monkeypatch.setattr("ledger.runners.equilibrium.learner.capture", capture_on_tape)
    monkeypatch.setattr("ledger.runners.equilibrium.learner.STACKING_DEVICES", ["cpu"])
    replayed = run(params)
    for name in training.SCORES:
        assert replayed[name] == pytest.approx(direct[name], rel=1e-9, abs=1e-12)


@needs_data
@pytest.mark.parametrize("device", DEVICES)
def test_it_learns_and_reports_each_epoch(run, device, tmp_path):
    curve = {}
    params = {"channels": [8, 16], "train_size": 1000, "validation_size": 200}
    result = run(params, device=device, on_report=curve.__setitem__)
    assert result["accuracy"] > 50
    assert [curve[epoch]["accuracy"] for epoch in (1, 2)] == result["accuracy_by_epoch"]
    assert result["autodiff_used_for_learning"] is False
    assert result["settings"]["beta"] == 0.25
    assert not list(tmp_path.iterdir())


@needs_data
def test_a_diverged_run_scores_nan_and_keeps_its_provenance(run):
    diverged, sound = run({"beta": 1e30}), run({})
    assert all(math.isnan(diverged[name]) for name in training.SCORES)
    assert diverged["finite_epochs"] == 0
    assert diverged["train_sha256"] == sound["train_sha256"]
    assert diverged.keys() == sound.keys()


@needs_data
@pytest.mark.parametrize(
    "params",
    [
        {"condition": "noise", "estimator": "random_sign"},
        {"condition": "innovation"},
        {"condition": "constant", "disturbance": "update_offset"},
    ],
)
def test_a_resumed_run_ends_bit_for_bit_like_an_unbroken_one(params, run, monkeypatch, tmp_path):
    def interrupt(epoch, scores):
        raise InterruptedError

    params = params | {"ratio": 0.1, "schedule_epochs": 3}
    whole = run(params)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(InterruptedError):
        run(params, on_report=interrupt)
    (tmp_path / "retry").mkdir()
    resumed = run(params, dir=tmp_path / "retry", previous=tmp_path)
    assert resumed["resumed_after_epoch"] == 1
    for name in (*training.SCORES, "accuracy_by_epoch", "neutral_observations"):
        assert resumed[name] == whole[name]


@needs_data
def test_only_the_data_seed_and_source_choose_the_examples(run):
    def hashes(**params):
        return Data(Cell({}), Settings.parse(SHORT | params), CPU).hashes

    assert hashes(seed=5) == hashes()
    assert hashes(data_seed=5)["train_sha256"] != hashes()["train_sha256"]
    on_test = hashes(validation_source="test")
    assert on_test["train_sha256"] == hashes()["train_sha256"]
    assert on_test["validation_sha256"] != hashes()["validation_sha256"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"epoch": 3}, "did you mean 'epochs'"),
        ({"epochs": 2.5}, "'epochs' is 2.5"),
        ({"network": "conv64"}, "'conv28' or 'conv32'"),
        ({"rates": [0.1]}, "needs 3 values"),
        ({"condition": "raw"}, "needs the parameter 'ratio'"),
        ({"condition": "noise", "ratio": 1, "disturbance": "update_offset"}, "only for"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        train(Cell(params))


def test_reading_equal_states_keeps_the_winners_that_the_relaxation_found():
    learner = start(TINY)
    network, rng = learner.network, np.random.default_rng(0)
    images, _ = draw_batch(learner, rng)
    phase = network.relax(network.present(images, network.resting_states(len(images))), 2)
    recomputed, phase.winners[1] = phase.winners[1], phase.winners[1].flip(0)
    assert not torch.equal(recomputed, phase.winners[1])
    assert torch.equal(network.with_states(phase, phase.states).winners[1], phase.winners[1])
    doubled = [2 * state for state in phase.states]
    assert torch.equal(network.with_states(phase, doubled).winners[1], recomputed)
