"""What the study fixes: the samples, the arms, a unit's parameters and its random streams."""

from __future__ import annotations

import hashlib
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ledger.runners.nets.settings import StrictSettings

# Rows run through group A's stages, then group B's. A cohort is one group at one stage.
COHORT_SIZES = (11, 10, 28, 9, 10, 12)
STAGES = 3
COHORT = np.repeat(np.arange(len(COHORT_SIZES)), COHORT_SIZES)
GROUP, STAGE = np.divmod(COHORT, STAGES)
ROWS = len(COHORT)

FLOORS = (1, 2)
MAX_RANK = 19
# All permutations of a unit are held in memory at once.
MAX_PERMUTATIONS = 99_999
_LARGEST_EFFECT = {"anchor": 0, "orientation": 1, "shape": 1}


class Unit(StrictSettings):
    """One simulated data set, to be analysed under each floor."""

    strength: float = Field(ge=0)
    mode: Literal["anchor", "translation", "magnitude", "orientation", "shape"]
    effect: float = Field(ge=0)
    permutations: int = Field(ge=0, le=MAX_PERMUTATIONS)
    base_seed: int = Field(ge=0)
    replicate: int = Field(ge=0)

    @model_validator(mode="after")
    def _effect_suits_mode(self) -> Self:
        largest = _LARGEST_EFFECT.get(self.mode, self.effect)
        if self.effect > largest:
            raise ValueError(f"'effect' is {self.effect}, but {self.mode} allows at most {largest}")
        return self

    def seed(self, stream: str) -> int:
        """Mode, effect and strength stay out, so a replicate's cells share their draws."""
        text = f'["rank_floor",{self.base_seed},"{stream}",{self.replicate}]'
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4], "big") % 2**31
