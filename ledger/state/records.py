"""A record as one flat row, for `records()` and for the bundle's tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ledger import metrics
from ledger.canonical import Json
from ledger.state.cells import CellState
from ledger.state.outline import FrozenStage


def flat_records(stage: FrozenStage, cells: Iterable[CellState], **facts: Any) -> Iterator[Json]:
    """Of the cells that have a record.

    A name that is taken, also by one of `facts`, gets the prefix `params.` or `metrics.`.
    """
    name, hidden = stage.spec.name, stage.hidden
    facts = ({"imported": True} if stage.imported else {}) | facts
    for cell in cells:
        if cell.metrics is None:
            continue
        results = {} if hidden else metrics.flattened(cell.metrics)
        row = {
            "id": cell.id,
            "stage": name,
            "state": cell.state,
            "attempts": cell.attempts,
            "wall_seconds": cell.wall_seconds,
            "device": cell.device,
            **facts,
        }
        whole = {**row, **cell.params, **results}
        if len(whole) == len(row) + len(cell.params) + len(results):
            yield whole
            continue
        for prefix, values in (("params.", cell.params), ("metrics.", results)):
            row |= {prefix + key if key in row else key: item for key, item in values.items()}
        yield row
