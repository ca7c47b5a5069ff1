"""Steps, epochs, validation and probes of one rule on one device."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ledger.runners.crossover.measures import cosine
from ledger.runners.crossover.rule import Batch, Rule
from ledger.runners.crossover.rules.bp import Backpropagation
from ledger.runners.datasets import Examples
from ledger.runners.datasets.cifar10 import CLASSES, DEVIATION, MEAN, SIDE
from ledger.runners.nets.batches import augment, normalise, stream
from ledger.runners.nets.device import capture

PADDING = 4


@dataclass(frozen=True)
class Split:
    padded: Tensor
    """Normalised images, with a border of zeros for the random crops."""
    targets: Tensor

    @classmethod
    def on_device(cls, examples: Examples, device: torch.device) -> Split:
        images = normalise(examples.images, MEAN, DEVIATION, device=device)
        labels = torch.tensor(examples.labels, dtype=torch.long, device=device)
        return cls(F.pad(images, [PADDING] * 4), F.one_hot(labels, CLASSES).to(images.dtype))

    @property
    def images(self) -> Tensor:
        return self.padded[:, :, PADDING:-PADDING, PADDING:-PADDING]

    def __len__(self) -> int:
        return len(self.targets)

    def plain(self, start: int, count: int) -> tuple[Tensor, Tensor]:
        """Unaugmented images, and their targets."""
        part = slice(start, start + count)
        return self.images[part].clone(memory_format=torch.channels_last), self.targets[part]


class Trainer:
    """One phase of a rule. Its step works on fixed buffers, so that a GPU can replay it."""

    def __init__(self, rule: Rule, data: Split, phase: int) -> None:
        self.rule = rule
        self.data = data
        self.phase = phase
        self.optimiser = optimiser = rule.begin(phase)
        self.steps = len(data) // rule.settings.batch_size
        first = probe(rule, data, rule.settings.batch_size)
        self._batch = batch = Batch(first.images, first.targets.clone(), first.chance)
        self._loss = loss = first.targets.new_zeros(())

        # Not a method: a cycle through self could free an old graph during the next capture.
        def step() -> None:
            lesson = rule.teach(batch)
            optimiser.step(lesson.gradients)
            loss.add_(lesson.loss)

        self._replay = capture(step, [loss, *optimiser.parameters, *optimiser.velocities])

    def run_epoch(self, epoch: int) -> float:
        """Returns the mean loss. `epoch` counts from 0, across phases, and fixes every draw."""
        settings, steps = self.rule.settings, self.steps
        seed, size, device = settings.seed, settings.batch_size, self._loss.device
        order = torch.randperm(len(self.data), generator=stream(seed, "order", epoch))
        order = order[: steps * size].to(device)
        images = augment(self.data.padded, order, stream(seed, "augmentation", epoch), side=SIDE)
        targets = self.data.targets[order]
        chances = self.rule.draw(steps, size, stream(seed, settings.method, epoch)).to(device)
        done = epoch % settings.epochs
        rates = self._loss.new_tensor([settings.rate_at(done + s / steps) for s in range(steps)])
        self._loss.zero_()
        for step_images, step_targets, chance, rate in zip(
            images.chunk(steps), targets.chunk(steps), chances, rates, strict=True
        ):
            self._batch.images.copy_(step_images)
            self._batch.targets.copy_(step_targets)
            self._batch.chance.copy_(chance)
            self.optimiser.rates.copy_(rate)
            self._replay()
        return self._loss.item() / steps


def probe(rule: Rule, data: Split, size: int) -> Batch:
    """The first training images, unaugmented: the same batch whenever it is asked for."""
    images, targets = data.plain(0, size)
    chance = rule.draw(1, len(images), stream(rule.settings.seed, "probe"))[0]
    return Batch(images, targets, chance.to(images.device))


def evaluate(rule: Rule, data: Split) -> tuple[float, float]:
    """Accuracy in points, and the mean loss."""
    size = rule.settings.batch_size
    correct, loss = data.targets.new_zeros(()), data.targets.new_zeros(())
    for start in range(0, len(data), size):
        images, targets = data.plain(start, size)
        scores, batch_loss = rule.evaluate(images, targets)
        correct += targets.gather(1, scores.argmax(1, keepdim=True)).sum()
        loss += batch_loss * len(images)
    return 100 * correct.item() / len(data), loss.item() / len(data)


def diagnose(rule: Rule, batch: Batch) -> dict[str, list[float | None]]:
    """Values for each layer. A ratio or an angle of a zero signal is null, not a divergence."""
    found = rule.diagnose(batch)
    if (signals := rule.teach(batch).signals) is not None:
        free = rule.network.forward(batch.images)
        exact = Backpropagation(rule.network, rule.settings).sweep(free, batch.targets)
        found["alignment"] = list(map(cosine, signals, exact))
    return {
        name: [value if math.isfinite(value) else None for value in map(float, values)]
        for name, values in found.items()
    }
