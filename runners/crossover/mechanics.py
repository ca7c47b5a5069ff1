"""The eight float64 checks of stage p0. They return errors; the protocol's gates judge them.

Each runs the code that trains, and compares it with an equation written out here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ledger.cell import Cell
from ledger.runners.crossover import equations
from ledger.runners.crossover.measures import absolute_error, relative_error
from ledger.runners.crossover.network import IMAGE_SHAPE, build
from ledger.runners.crossover.rule import Batch, Rule
from ledger.runners.crossover.rules.dfa import DirectFeedbackAlignment
from ledger.runners.crossover.rules.ep import EquilibriumPropagation
from ledger.runners.crossover.rules.fa import FeedbackAlignment
from ledger.runners.crossover.rules.ff import ForwardForward
from ledger.runners.crossover.rules.kp import KolenPollack
from ledger.runners.crossover.rules.pepita import Pepita
from ledger.runners.crossover.rules.sdil import Sdil
from ledger.runners.datasets.cifar10 import CLASSES
from ledger.runners.nets.batches import stream
from ledger.runners.nets.layers import flatten
from ledger.runners.nets.settings import StrictSettings

SMALL_NETWORK = "4p 5 6p 12d"
BATCH_SIZE = 8
# A check leaves null those that it does not measure.
FINDINGS = (
    *("error", "leak", "distance", "deviations"),
    *("soma_slope", "instruction_observations", "silent_units"),
)

R = TypeVar("R", bound=Rule)
Findings = dict[str, float]


class Bench(StrictSettings):
    """A check's parameters, and the small float64 problems that they stand for."""

    check: str
    seed: int
    feedback_seed: int = 1729
    traffic_seed: int = 4000

    def rule(self, kind: type[R], **changes: Any) -> R:
        unused = {"method": kind.__name__, "network": "miniCNN", "epochs": 1}
        params = self.model_dump(exclude={"check"}) | unused | {"rate": 0.03} | changes
        settings = kind.settings_type.parse(params)
        network = build(SMALL_NETWORK, settings.seed, dtype=torch.float64)
        generator = stream(settings.seed, "biases")
        for layer in network.layers:
            layer.bias.uniform_(0.01, 0.1, generator=generator)
        return kind(network, settings)

    def batch(self, purpose: str = "batch", size: int = BATCH_SIZE) -> Batch:
        generator = stream(self.seed, purpose)
        images = torch.randn(size, *IMAGE_SHAPE, dtype=torch.float64, generator=generator)
        targets = F.one_hot(torch.randint(CLASSES, (size,), generator=generator), CLASSES)
        return Batch(images, targets.double(), torch.randperm(size, generator=generator))


def check(cell: Cell) -> dict[str, float | None]:
    """Run the check that the parameter `check` names. Always on the CPU, which is deterministic."""
    bench = Bench.parse(cell.params)
    if bench.check not in CHECKS:
        raise ValueError(f"parameter 'check' is {bench.check!r}. Use one of: {', '.join(CHECKS)}.")
    return {**dict.fromkeys(FINDINGS), **CHECKS[bench.check](bench)}


def _worst(
    measure: Callable[[Tensor, Tensor], Tensor], found: Iterable[Tensor], expected: Iterable[Tensor]
) -> float:
    """A NaN anywhere is the worst, which Python's `max` would not see to."""
    return float(torch.stack([measure(*pair) for pair in zip(found, expected, strict=True)]).max())


def _largest(*errors: float) -> float:
    return float(torch.tensor(errors, dtype=torch.float64).max())


def _copy_forward_weights(rule: FeedbackAlignment) -> None:
    for index, feedback in rule.feedback.items():
        feedback.copy_(rule.network.layers[index].weight)


def fa_symmetric(bench: Bench) -> Findings:
    """error: of FA with B = W against automatic differentiation."""
    rule, batch = bench.rule(FeedbackAlignment), bench.batch()
    _copy_forward_weights(rule)
    exact = equations.loss_gradients(rule.network, batch)
    return {"error": _worst(relative_error, rule.teach(batch).gradients, exact)}


def fa_independent(bench: Bench) -> Findings:
    """leak: between the seeds, or from weights to a lesson. error: against the local objectives."""
    rule, batch = bench.rule(FeedbackAlignment), bench.batch()
    other_weights = bench.rule(FeedbackAlignment, seed=bench.seed + 1)
    other_feedback = bench.rule(FeedbackAlignment, feedback_seed=bench.feedback_seed + 1)
    free = rule.network.forward(batch.images)
    lesson = rule.learn(free, batch.targets)
    local = equations.local_gradients(rule.network, free.states, rule.sweep(free, batch.targets))
    leak = _largest(
        _worst(absolute_error, other_weights.feedback.values(), rule.feedback.values()),
        _worst(absolute_error, other_feedback.network.parameters, rule.network.parameters),
        # With the activities held, no forward weight of any layer may matter.
        _worst(
            absolute_error, other_weights.learn(free, batch.targets).gradients, lesson.gradients
        ),
    )
    distances = map(relative_error, rule.feedback.values(), rule.network.parameters[2::2])
    return {
        "error": _worst(relative_error, lesson.gradients, local),
        "leak": leak,
        "distance": float(torch.stack(list(distances)).min()),
    }


def dfa_norm(bench: Bench) -> Findings:
    """deviations: of the expected squared length from 1, in standard errors, at the worst layer."""
    rule = bench.rule(DirectFeedbackAlignment)
    deviations = [
        abs(float(direct.square().sum()) / CLASSES - 1) / math.sqrt(2 / direct.numel())
        for direct in rule.maps
    ]
    return {"deviations": _largest(*deviations)}


def pepita_readout(bench: Bench) -> Findings:
    """error: of the readout's gradient against the second presentation's correlation."""
    rule, batch = bench.rule(Pepita), bench.batch()
    error = equations.states(rule.network, batch.images)[-1].softmax(1) - batch.targets
    echo = (error @ rule.projection).view(-1, *IMAGE_SHAPE[1:], 3).permute(0, 3, 1, 2)
    *_, below, logits = equations.states(rule.network, batch.images + echo)
    expected = equations.readout_correlation(logits.softmax(1) - batch.targets, below)
    return {"error": _worst(absolute_error, rule.teach(batch).gradients[-2:], expected)}


def ff_local(bench: Bench) -> Findings:
    """error: of each layer's loss and gradient. leak: what its step does to the other layers."""
    rule, batch = bench.rule(ForwardForward), bench.batch()
    parameters, errors, leaks = rule.network.parameters, [], []
    for index in range(rule.phases()):
        optimiser = rule.begin(index)
        lesson = rule.teach(batch)
        expected = equations.goodness_loss(rule.network, batch, index, rule.settings.threshold)
        errors.append(_worst(absolute_error, [lesson.loss, *lesson.gradients], expected))
        others = parameters[: 2 * index] + parameters[2 * index + 2 :]
        before = [tensor.clone() for tensor in others]
        optimiser.step(lesson.gradients)
        leaks.append(_worst(absolute_error, others, before))
    return {"error": _largest(*errors), "leak": _largest(*leaks)}


def ep_readout(bench: Bench) -> Findings:
    """error: of the readout's gradient against free minus nudged, for both signs."""
    rule, errors = bench.rule(EquilibriumPropagation), []
    for sign in (1, -1):
        batch = replace(bench.batch(), chance=torch.tensor(sign))
        beta = sign * rule.settings.beta
        free, nudged = (
            equations.readout_correlation(states[-1], states[-2])
            for states in equations.equilibria(rule.network, batch, rule.settings, beta)
        )
        expected = [(before - after) / beta for before, after in zip(free, nudged, strict=True)]
        errors.append(_worst(absolute_error, rule.teach(batch).gradients[-2:], expected))
    return {"error": _largest(*errors)}


def kp_reciprocal(bench: Bench) -> Findings:
    """error: of R against G. leak: from Q into R, or between Q and W after two steps from Q = W."""
    rule, batch = bench.rule(KolenPollack), bench.batch()
    count, weights = len(rule.network.parameters), rule.network.parameters[2::2]
    free = rule.network.forward(batch.images)
    signals = rule.sweep(free, batch.targets)
    gradients = rule.teach(batch).gradients
    reciprocal = rule.reciprocal_correlations(free, signals)
    error = _largest(
        _worst(relative_error, reciprocal, gradients[2:count:2]),
        _worst(relative_error, gradients[count:], reciprocal),
    )
    _copy_forward_weights(rule)
    dependence = _worst(absolute_error, rule.reciprocal_correlations(free, signals), reciprocal)
    optimiser = rule.begin(0)
    for purpose in ("first step", "second step"):
        optimiser.step(rule.teach(bench.batch(purpose)).gradients)
    drift = _worst(absolute_error, rule.feedback.values(), weights)
    return {"error": error, "leak": _largest(dependence, drift)}


def sdil_projection(bench: Bench) -> Findings:
    """error: of the cleaned instruction. leak: from the labels into either predictor."""
    rule = bench.rule(Sdil)
    calibration, batch = bench.batch("calibration", rule.settings.calibration_size), bench.batch()
    # A blank strip silences units there, whose slopes only the fast projection can then find.
    calibration.images[:, :, :8] = 0
    rule.network.layers[0].bias[0] = -0.05
    rule.calibrate(calibration.images, calibration.targets)
    calibrated, free = (rule.network.forward(each.images) for each in (calibration, batch))
    woken = (flatten(calibrated.states[1]).amax(0) == 0) & (flatten(free.states[1]).amax(0) > 0)
    seen, slow = rule.projections(free, batch.targets), rule.slow
    clean = rule.clean_instructions(free, batch.targets)
    soma_slope = float(torch.stack(rule.diagnose(batch)["soma_slope"]).max())

    rule.fit_slow(calibrated, rule.clean_instructions(calibrated, calibration.targets.roll(1, 1)))
    relabelled = rule.projections(free, batch.targets.roll(1, 1))
    states = {index: free.states[index] for index in seen}
    leak = _largest(
        *(float(absolute_error(slow[i](h), rule.slow[i](h))) for i, h in states.items()),
        *(float(absolute_error(seen[i].fast(h), relabelled[i].fast(h))) for i, h in states.items()),
    )
    carried = [flatten(seen[i].residual != relabelled[i].residual).any(1) for i in seen]
    return {
        "error": _worst(relative_error, (seen[i].cleaned for i in clean), clean.values()),
        "leak": leak,
        "soma_slope": soma_slope,
        "instruction_observations": int(torch.stack(carried).any(0).sum()),
        "silent_units": int(woken.sum()),
    }


CHECKS: dict[str, Callable[[Bench], Findings]] = {
    function.__name__: function
    for function in (
        *(fa_symmetric, fa_independent, dfa_norm, pepita_readout),
        *(ff_local, ep_readout, kp_reciprocal, sdil_projection),
    )
}
