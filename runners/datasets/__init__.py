"""Public data sets as NumPy arrays, with the hashes that a record needs."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Examples:
    images: NDArray[np.uint8]
    """(image, row, column, channel)"""
    labels: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: slice | NDArray[np.integer[Any]]) -> Examples:
        return Examples(self.images[which], self.labels[which])

    def sha256(self) -> str:
        """Of the raw pixels followed by the labels, so it does not depend on the files' format."""
        digest = hashlib.sha256(np.ascontiguousarray(self.images).data)
        digest.update(np.ascontiguousarray(self.labels).data)
        return digest.hexdigest()


def download_folder() -> Path:
    """Where downloads are kept: outside any attempt's folder, and shared by all ledgers."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache) / "prereg-ledger" / "datasets"
