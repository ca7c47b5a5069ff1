"""What a learning rule provides. Only `teach` and `work` have no default."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from ledger.runners.crossover.network import Network, cross_entropy
from ledger.runners.crossover.settings import Settings
from ledger.runners.nets.sgd import MomentumSGD


@dataclass(frozen=True)
class Batch:
    images: Tensor
    targets: Tensor
    """One-hot, in the images' precision."""
    chance: Tensor
    """This step's row of `Rule.draw`."""


@dataclass(frozen=True)
class Lesson:
    loss: Tensor
    gradients: list[Tensor]
    """In the order of the optimiser's parameters."""
    signals: list[Tensor] | None = None
    """What each hidden layer was taught, signed like backpropagation's signal."""


@dataclass(frozen=True, kw_only=True)
class Work:
    """What one training example costs by the rule's definition, however it is computed."""

    affine_macs: int
    correlation_macs: int
    feedback_correlation_macs: int = 0
    presentations: int = 1
    forwards: int = 1
    relaxation_steps: int = 0
    task_loss_queries: int = 1
    instruction_free_observations: int = 0

    @property
    def total_macs(self) -> int:
        return self.affine_macs + self.correlation_macs + self.feedback_correlation_macs


class Optimiser(Protocol):
    parameters: list[Tensor]
    rates: Tensor

    @property
    def velocities(self) -> list[Tensor]:
        """All that it remembers from step to step."""

    def step(self, gradients: Sequence[Tensor]) -> None: ...


class Rule(ABC):
    settings_type: ClassVar[type[Settings]] = Settings

    def __init__(self, network: Network, settings: Settings) -> None:
        self.network = network
        self.settings = settings

    @abstractmethod
    def teach(self, batch: Batch) -> Lesson:
        """Work out one step's gradients, and change nothing.

        A GPU records this once and replays it. So it must not read a tensor's value in Python,
        copy from the host or draw random numbers: `draw` supplies those.
        """

    @abstractmethod
    def work(self) -> Work: ...

    def executed_macs(self) -> int:
        """What `teach` really spends on an example."""
        return self.work().total_macs

    def evaluate(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each example's score for each class, and the mean loss."""
        logits = self.network.forward(images).states[-1]
        return logits, cross_entropy(logits, targets)

    def evaluation_macs(self) -> int:
        return self.network.macs

    def learned(self) -> list[Tensor]:
        """Every tensor that training changes."""
        return self.network.parameters

    def phases(self) -> int:
        """How many times the epochs are run through, each time with a new optimiser."""
        return 1

    def begin(self, phase: int) -> Optimiser:
        return MomentumSGD(
            self.learned(),
            self.settings.rate,
            momentum=self.settings.momentum,
            decay=self.settings.weight_decay,
        )

    def calibrate(self, images: Tensor, targets: Tensor) -> list[tuple[int, Work]]:
        """Look at the training set before the first step. Returns (examples, work on each)."""
        return []

    def draw(self, steps: int, batch_size: int, generator: torch.Generator) -> Tensor:
        """The random numbers of an epoch, a row for each step."""
        return torch.empty(steps, 0)

    def diagnose(self, probe: Batch) -> dict[str, list[Tensor]]:
        """The rule's own measurements for the record, each with a value for each layer."""
        return {}
