"""A ledger and job queue that holds a study to its protocol.

This module loads in the user's own environment, so all but `Cell` is imported on first use.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ledger.cell import Cell

if TYPE_CHECKING:
    from ledger.api import Ledger

__all__ = ["Cell", "open"]


def open(folder: str | os.PathLike[str] | None = None) -> Ledger:
    """The ledger in a folder; by default that of `LEDGER_DIR`, else the nearest upward."""
    from ledger.api import Ledger

    return Ledger.open(folder)
