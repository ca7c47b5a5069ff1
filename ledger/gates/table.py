"""What gates read: a stage's cells, one row each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ledger.canonical import Json


@dataclass(slots=True)
class Row:
    """One cell and what is known of it. Before anything has run, only `params` is set."""

    params: Json
    id: str = ""
    state: str = "queued"
    metrics: Json | None = None
    """The record's metrics, nested as the runner returned them."""
    last_finite: Json | None = None
    """The last finite value reported as progress, by dotted name."""
    revision: str | None = None
    environment: str | None = None
    device: str | None = None
    wall_seconds: float | None = None
    attempts: int = 0


@dataclass(frozen=True)
class Table:
    axes: Sequence[str]
    """The stage's `grid` and `seeds` keys."""
    metrics: Sequence[str]
    """The declared metrics, dotted for nested ones."""
    rows: Sequence[Row]
    """In grid order."""
    selected: Sequence[str] = ()
    """The axes that a `{selected: ...}` fills in some cell. Whether such a key varies is unknown
    at the freeze, so it is a value's axis only where the others do not tell its cells apart."""
