"""SDIL: Kolen-Pollack whose teaching inputs also carry traffic that a unit's activity predicts.

Each unit fits that traffic while no instruction is on, and learns from what is left over.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from ledger.runners.crossover.measures import rms
from ledger.runners.crossover.network import Pass, output_error, where_active
from ledger.runners.crossover.rule import Batch, Work
from ledger.runners.crossover.rules.kp import KolenPollack
from ledger.runners.crossover.settings import Settings
from ledger.runners.nets.batches import stream
from ledger.runners.nets.layers import unflatten

SLOPE_NEEDS_VARIANCE = 1e-6


class SdilSettings(Settings):
    traffic_ratio: PositiveFloat = 4.0
    calibration_size: PositiveInt = 64


@dataclass(frozen=True)
class Line:
    """For each unit, a straight line in that unit's activity."""

    centre: Tensor | float
    level: Tensor
    slope: Tensor

    def __call__(self, state: Tensor) -> Tensor:
        return torch.addcmul(self.level, state - self.centre, self.slope)


def fit(state: Tensor, observed: Tensor) -> Line:
    """Least squares across examples. A unit whose activity never varies gets no slope."""
    centre, level = state.mean(0, keepdim=True), observed.mean(0, keepdim=True)
    centred = state - centre
    variance = centred.square().sum(0, keepdim=True)
    covariance = (centred * (observed - level)).sum(0, keepdim=True)
    return Line(centre, level, torch.where(variance > 0, covariance / variance, 0))


@dataclass(frozen=True)
class Projection:
    instruction: Tensor
    neutral: Tensor
    residual: Tensor
    """What the slow predictor leaves of the neutral observation."""
    fast: Line
    cleaned: Tensor


class Sdil(KolenPollack):
    settings_type = SdilSettings
    settings: SdilSettings
    traffic: dict[int, Line]
    slow: dict[int, Line]

    def calibrate(self, images: Tensor, targets: Tensor) -> list[tuple[int, Work]]:
        size = self.settings.calibration_size
        if len(images) < size:
            raise ValueError(f"SDIL calibrates on {size} images. Raise train_size to that.")
        free = self.network.forward(images[:size])
        instructions = self.clean_instructions(free, targets[:size])
        generator = stream(self.settings.traffic_seed, "traffic")
        self.traffic = {}
        for index, instruction in instructions.items():
            state = free.states[index]
            normals = self.network.place(torch.randn(2, state[0].numel(), generator=generator))
            slope, level = unflatten(normals, state.shape[1:]).chunk(2)
            level = level * rms(state)
            gain = self.settings.traffic_ratio * rms(instruction) / rms(slope * state + level)
            gain.nan_to_num_(0, 0)  # a wholly silent layer has no traffic to scale
            self.traffic[index] = Line(0.0, gain * level, gain * slope)
        self.fit_slow(free, instructions)
        return [(size, replace(self.work(), correlation_macs=0, feedback_correlation_macs=0))]

    def clean_instructions(self, free: Pass, targets: Tensor) -> dict[int, Tensor]:
        instructions, signal = {}, output_error(free.states[-1], targets)
        for index in reversed(self.feedback):
            instructions[index] = super().send_down(index, signal, free)
            signal = where_active(instructions[index], free.states[index])
        return instructions

    def observe(self, index: int, state: Tensor, instruction: Tensor) -> tuple[Tensor, Tensor]:
        """The teaching input with the instruction on, and off. The learner sees only these."""
        traffic = self.traffic[index](state)
        return instruction + traffic, traffic

    def fit_slow(self, free: Pass, instructions: dict[int, Tensor]) -> None:
        self.slow = {}
        for index, instruction in instructions.items():
            _, neutral = self.observe(index, free.states[index], instruction)
            self.slow[index] = fit(free.states[index], neutral)

    def project(self, index: int, state: Tensor, instruction: Tensor) -> Projection:
        task, neutral = self.observe(index, state, instruction)
        expected = self.slow[index](state)
        residual = neutral - expected
        fast = fit(state, residual)
        return Projection(instruction, neutral, residual, fast, task - expected - fast(state))

    def send_down(self, index: int, signal: Tensor, free: Pass) -> Tensor:
        instruction = super().send_down(index, signal, free)
        return self.project(index, free.states[index], instruction).cleaned

    def projections(self, free: Pass, targets: Tensor) -> dict[int, Projection]:
        """What `send_down` sees at each hidden layer, first to last."""
        signals, send = self.sweep(free, targets), super().send_down
        return {
            index: self.project(index, free.states[index], send(index, signals[index], free))
            for index in self.feedback
        }

    def diagnose(self, probe: Batch) -> dict[str, list[Tensor]]:
        found = super().diagnose(probe)
        free = self.network.forward(probe.images)
        for index, seen in self.projections(free, probe.targets).items():
            state = free.states[index]
            left = seen.residual - seen.fast(state)
            varied = state.var(0, correction=0) > SLOPE_NEEDS_VARIANCE
            for name, value in {
                "realised_traffic_ratio": rms(seen.neutral) / rms(seen.instruction),
                "slow_residual_ratio": rms(seen.residual) / rms(seen.neutral),
                "pre_projection_ratio": rms(seen.residual) / rms(seen.instruction),
                "post_projection_ratio": rms(left) / rms(seen.instruction),
                "soma_slope": (fit(state, left).slope * varied).abs().max(),
            }.items():
                found.setdefault(name, []).append(value)
        return found

    def work(self) -> Work:
        return replace(super().work(), instruction_free_observations=1)


RULE = Sdil
