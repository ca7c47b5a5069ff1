"""Checkpoints that let a retried cell go on where its interrupted attempt stopped."""

from __future__ import annotations

import os
from typing import Any

import torch

from ledger.cell import Cell

FILE_NAME = "checkpoint.pt"


def save(cell: Cell, contents: dict[str, Any]) -> None:
    """Write tensors and plain values. A kill at any moment leaves a whole checkpoint or none."""
    partial = cell.dir / f"{FILE_NAME}.partial"
    with partial.open("wb") as file:
        torch.save(contents, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(cell.dir / FILE_NAME)


def resume(cell: Cell) -> dict[str, Any] | None:
    """The interrupted attempt's checkpoint, with its tensors on the CPU, if it left one."""
    if cell.previous is None or not (cell.previous / FILE_NAME).exists():
        return None
    contents: dict[str, Any] = torch.load(
        cell.previous / FILE_NAME, map_location="cpu", weights_only=True
    )
    # The next attempt sees only this one's files, and this one may end before it saves.
    save(cell, contents)
    return contents


def discard(cell: Cell) -> None:
    """Keep a finished cell's checkpoint out of its artifacts."""
    (cell.dir / FILE_NAME).unlink(missing_ok=True)
