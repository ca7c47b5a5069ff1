"""A ledger and job queue that holds a study to its protocol."""

from ledger.cell import Cell

__all__ = ["Cell"]
