"""Forward-Forward (Hinton 2022): each layer in turn learns to be active for true labels only."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from ledger.runners.crossover.rule import Batch, Lesson, Optimiser, Rule, Work
from ledger.runners.crossover.settings import Settings
from ledger.runners.datasets.cifar10 import CLASSES
from ledger.runners.nets.adam import Adam
from ledger.runners.nets.layers import Winners, flatten

LENGTH_FLOOR = 1e-4


class FfSettings(Settings):
    threshold: PositiveFloat = 2.0


class ForwardForward(Rule):
    settings_type = FfSettings
    settings: FfSettings
    learner = 0
    """The layer that is being trained."""

    def phases(self) -> int:
        return len(self.network.layers)

    def begin(self, phase: int) -> Optimiser:
        self.learner = phase
        layer = self.network.layers[phase]
        return Adam([layer.weight, layer.bias], self.settings.rate)

    def draw(self, steps: int, batch_size: int, generator: torch.Generator) -> Tensor:
        return torch.stack([torch.randperm(batch_size, generator=generator) for _ in range(steps)])

    def climb(self, images: Tensor) -> tuple[list[Tensor], Tensor, Winners]:
        """Activities up to the learner's, and the learner's input and winners."""
        states, state = [], images
        for layer in self.network.layers[: self.learner + 1]:
            length = torch.linalg.vector_norm(flatten(state), dim=1) + LENGTH_FLOOR
            below = state / _for_each_example(length, state)
            state, winners = layer.forward(below)
            states.append(state.relu_())
        return states, below, winners

    def teach(self, batch: Batch) -> Lesson:
        labels = torch.stack([batch.targets, batch.targets.index_select(0, batch.chance)])
        states, below, winners = self.climb(overlay(batch.images, labels))
        state = states[-1]
        positive, negative = (goodness(state) - self.settings.threshold).chunk(2)
        slopes = torch.cat([-(-positive).sigmoid(), negative.sigmoid()]) * (2 / state[0].numel())
        signal = state * _for_each_example(slopes, state)
        gradients = self.network.layers[self.learner].correlate(signal, below, winners)
        return Lesson(_loss(positive, negative), list(gradients))

    def evaluate(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """In the loss every candidate counts as a negative, as it may when labels are permuted."""
        candidates = torch.eye(CLASSES, dtype=images.dtype, device=images.device)
        states, _, _ = self.climb(overlay(images, candidates[:, None]))
        by_layer = torch.stack([goodness(state).view(CLASSES, -1).T for state in states])
        margins = by_layer[-1] - self.settings.threshold
        scores = by_layer[1:].sum(0) if self.learner else by_layer[0]
        return scores, _loss((margins * targets).sum(1), margins)

    def work(self) -> Work:
        return Work(
            affine_macs=2 * self._climb_macs(),
            correlation_macs=2 * self.network.layers[self.learner].macs,
            presentations=2,
            forwards=2,
            task_loss_queries=2,
        )

    def evaluation_macs(self) -> int:
        return CLASSES * self._climb_macs()

    def _climb_macs(self) -> int:
        return sum(layer.macs for layer in self.network.layers[: self.learner + 1])


def overlay(images: Tensor, labels: Tensor) -> Tensor:
    """A copy of the batch for each set of one-hot labels, written into the images' corner."""
    copies = images.permute(0, 2, 3, 1).repeat(len(labels), 1, 1, 1, 1)
    copies[:, :, 0, :CLASSES, 0] = labels * images.max()
    return copies.flatten(0, 1).permute(0, 3, 1, 2)


def goodness(state: Tensor) -> Tensor:
    return flatten(state).square().mean(1)


def _loss(positive: Tensor, negative: Tensor) -> Tensor:
    # softplus(x) is -logsigmoid(-x); torch's own softplus turns into x above a threshold.
    return (F.logsigmoid(positive).mean() + F.logsigmoid(-negative).mean()) / -2


def _for_each_example(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.dim() - 1))


RULE = ForwardForward
