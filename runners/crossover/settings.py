"""The parameters that every rule takes. A rule adds its own by subclassing `Settings`."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ledger.runners.nets.settings import StrictSettings
from ledger.runners.nets.sgd import cosine


class Settings(StrictSettings):
    method: str
    network: Literal["miniCNN", "VGGlike", "VGG16"]
    rate: PositiveFloat
    """The peak of the schedule."""
    epochs: PositiveInt
    """For a rule that trains its layers in turn, the epochs of each."""
    seed: int
    feedback_seed: int = 1729
    traffic_seed: int = 4000

    schedule: Literal["constant", "cosine", "drops"] = "constant"
    warmup_rate: NonNegativeFloat = 0.001
    warmup_epochs: NonNegativeInt = 10
    final_rate: NonNegativeFloat = 2e-6
    final_epoch: PositiveInt = 120
    drop_epochs: list[PositiveInt] = Field(default=[60, 90])
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 5e-4

    batch_size: PositiveInt = 100
    train_size: PositiveInt | None = None
    validation_size: PositiveInt = 5000
    probe_size: PositiveInt = 100
    evaluate_test: bool = False

    width: PositiveFloat = 1.0
    init_gain: PositiveFloat = 1.0
    tf32: bool = True

    @model_validator(mode="after")
    def _warmup_ends_first(self) -> Self:
        if self.schedule == "cosine" and self.final_epoch <= self.warmup_epochs:
            raise ValueError("final_epoch must be later than warmup_epochs")
        return self

    def rate_at(self, epochs: float) -> float:
        """The rate once so many epochs, or parts of one, are complete."""
        if self.schedule == "constant":
            return self.rate
        if self.schedule == "drops":
            return self.rate * 0.1 ** sum(epochs >= drop for drop in self.drop_epochs)
        if epochs < self.warmup_epochs:
            return self.warmup_rate + (self.rate - self.warmup_rate) * epochs / self.warmup_epochs
        progress = (epochs - self.warmup_epochs) / (self.final_epoch - self.warmup_epochs)
        return cosine(self.rate, self.final_rate, progress)
