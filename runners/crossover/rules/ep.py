"""Equilibrium Propagation (Scellier and Bengio 2017), with synchronous leaky dynamics."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from ledger.runners.crossover.rule import Batch, Lesson, Rule, Work
from ledger.runners.crossover.settings import Settings
from ledger.runners.nets.layers import Winners


class EpSettings(Settings):
    beta: PositiveFloat = 0.5
    dt: PositiveFloat = 0.5
    free_steps: PositiveInt = 20
    nudged_steps: PositiveInt = 4


@dataclass(frozen=True)
class Moment:
    states: list[Tensor]
    """The images first."""
    drives: list[tuple[Tensor, Winners]]
    """Each layer's forward map of these states, which also gives its feedback's winners."""

    def winners(self) -> list[Winners]:
        return [winners for _, winners in self.drives]


class EquilibriumPropagation(Rule):
    settings_type = EpSettings
    settings: EpSettings

    def draw(self, steps: int, batch_size: int, generator: torch.Generator) -> Tensor:
        return torch.randint(2, (steps,), generator=generator) * 2 - 1

    def settle(self, images: Tensor) -> Moment:
        """The free phase, from rest."""
        first = self.network.layers[0].forward(images)
        states, drives = [images, torch.zeros_like(first[0])], [first]
        for layer in self.network.layers[1:]:
            drives.append(layer.forward(states[-1]))
            states.append(torch.zeros_like(drives[-1][0]))
        moment = Moment(states, drives)
        for _ in range(self.settings.free_steps):
            moment = self.advance(moment, None)
        return moment

    def advance(self, old: Moment, pull: Tensor | None) -> Moment:
        """Every layer steps at once. `pull` acts on the output."""
        layers, states = self.network.layers, old.states[:1]
        for index, (drive, _) in enumerate(old.drives, 1):
            if index < len(layers):
                feedback = layers[index].transpose(old.states[index + 1], old.drives[index][1])
                total = feedback.add_(drive)
            else:
                total = drive if pull is None else drive + pull
            states.append(old.states[index].lerp(total, self.settings.dt).clamp_(0, 1))
        above = [layers[index].forward(states[index]) for index in range(1, len(layers))]
        return Moment(states, [old.drives[0], *above])

    def teach(self, batch: Batch) -> Lesson:
        beta = batch.chance.to(batch.images.dtype) * self.settings.beta
        free = nudged = self.settle(batch.images)
        for _ in range(self.settings.nudged_steps):
            nudged = self.advance(nudged, (batch.targets - nudged.states[-1]) * (2 * beta))
        before, after = (
            self.network.correlate(moment.states[1:], moment.states, moment.winners())
            for moment in (free, nudged)
        )
        return Lesson(
            _cost(free.states[-1], batch.targets),
            _contrast(before, after, beta),
            _contrast(free.states[1:-1], nudged.states[1:-1], beta),
        )

    def evaluate(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.settle(images).states[-1]
        return outputs, _cost(outputs, targets)

    def work(self) -> Work:
        network, steps = self.network, self.settings.free_steps + self.settings.nudged_steps
        return Work(
            affine_macs=steps * (network.macs + network.feedback_macs),
            correlation_macs=2 * network.macs,
            forwards=0,
            relaxation_steps=steps,
            task_loss_queries=self.settings.nudged_steps,
        )

    def executed_macs(self) -> int:
        return 3 * self.network.macs + 2 * self.work().relaxation_steps * self.network.feedback_macs

    def evaluation_macs(self) -> int:
        return self.settings.free_steps * (self.network.macs + self.network.feedback_macs)


def _cost(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets).square().sum() / len(targets)


def _contrast(free: list[Tensor], nudged: list[Tensor], beta: Tensor) -> list[Tensor]:
    return [(before - after).div_(beta) for before, after in zip(free, nudged, strict=True)]


RULE = EquilibriumPropagation
