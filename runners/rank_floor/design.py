"""What the study fixes: the samples, the arms, a unit's parameters and its random streams."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

# Rows run through group A's stages, then group B's. A cohort is one group at one stage.
COHORT_SIZES = (11, 10, 28, 9, 10, 12)
STAGES = 3
COHORT = np.repeat(np.arange(len(COHORT_SIZES)), COHORT_SIZES)
GROUP, STAGE = np.divmod(COHORT, STAGES)
ROWS = len(COHORT)

FLOORS = (1, 2)
MAX_RANK = 19
MODES = ("anchor", "translation", "magnitude", "orientation", "shape")
# All permutations of a unit are held in memory at once.
MAX_PERMUTATIONS = 99_999


@dataclass(frozen=True)
class Unit:
    """One simulated data set, to be analysed under each floor."""

    strength: float
    mode: str
    effect: float
    permutations: int
    base_seed: int
    replicate: int

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Unit:
        names = [field.name for field in fields(cls)]
        faults = [f"{name!r} is unknown" for name in params if name not in names]
        faults += [f"{name!r} is missing" for name in names if name not in params]
        if faults:
            raise ValueError(
                f"rank_floor parameters: {', '.join(faults)}. Give exactly {', '.join(names)}."
            )
        mode = params["mode"]
        if mode not in MODES:
            raise ValueError(f"mode is {mode!r}; choose one of {', '.join(MODES)}.")
        largest_effect = {"anchor": 0, "orientation": 1, "shape": 1}.get(mode, math.inf)
        return cls(
            strength=float(_number(params, "strength", Real)),
            mode=mode,
            effect=float(_number(params, "effect", Real, largest_effect)),
            permutations=int(_number(params, "permutations", Integral, MAX_PERMUTATIONS)),
            base_seed=int(_number(params, "base_seed", Integral)),
            replicate=int(_number(params, "replicate", Integral)),
        )

    def seed(self, stream: str) -> int:
        """Mode, effect and strength stay out, so a replicate's cells share their draws."""
        text = f'["rank_floor",{self.base_seed},"{stream}",{self.replicate}]'
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4], "big") % 2**31


def _number(params: Mapping[str, Any], name: str, kind: type, largest: float = math.inf) -> Any:
    value: Any = params[name]
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    if not (is_number and 0 <= value <= largest and value != math.inf):
        noun = "a whole number" if kind is Integral else "a finite number"
        span = "of 0 or more" if largest == math.inf else f"from 0 to {largest}"
        where = f" for mode {params['mode']}" if name == "effect" else ""
        raise ValueError(f"{name} is {value!r}; give {noun} {span}{where}.")
    return value
