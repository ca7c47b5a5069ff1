"""A record as one flat row, for `records()` and for the bundle's tables."""

from __future__ import annotations

from typing import Any

from ledger import metrics
from ledger.canonical import Json
from ledger.state.cells import CellState
from ledger.state.outline import FrozenStage


def flat_record(stage: FrozenStage, cell: CellState, **facts: Any) -> Json:
    """A name that is taken, also by one of `facts`, gets the prefix `params.` or `metrics.`."""
    row: Json = {
        "id": cell.id,
        "stage": stage.spec.name,
        "state": cell.state,
        "attempts": cell.attempts,
        "wall_seconds": cell.wall_seconds,
        "device": cell.device,
    }
    if stage.imported:
        row["imported"] = True
    row |= facts
    results = {} if stage.hidden else metrics.flattened(cell.metrics or {})
    for prefix, values in (("params.", cell.params), ("metrics.", results)):
        if row.keys().isdisjoint(values):
            row |= values
        else:
            row |= {prefix + key if key in row else key: item for key, item in values.items()}
    return row
