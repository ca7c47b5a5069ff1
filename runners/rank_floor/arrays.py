"""Array types, and the guard on arrays that outlive a cell."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]


class Shared:
    """Base of the dataclasses cached for a whole process: no cell can write to their arrays."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            value.setflags(write=False)
