"""A stage's cells and records as plain dicts."""

from __future__ import annotations

from ledger.api.status import open_claims
from ledger.canonical import Json
from ledger.memory import without_collections
from ledger.registry.registry import Registry
from ledger.state.cells import CellState, StageCells
from ledger.state.outline import FrozenStage
from ledger.state.records import flat_records
from ledger.store import entries


def _read(registry: Registry, stage: FrozenStage) -> list[CellState]:
    """Not the registry's own copy, since the caller gets these dicts to keep."""
    cells = StageCells(stage)
    cells.add(entries.of_stage(registry.database, stage.seq, after=0))
    return cells.cells


@without_collections()
def cells(registry: Registry, name: str) -> list[Json]:
    running = {
        (claim["stage_seq"], claim["running"]["index"])
        for claim in open_claims(registry)
        if claim["running"]
    }
    found = []
    for stage in registry.outline().named(name):
        hidden, marks = stage.hidden, {"imported": True} if stage.imported else {}
        for cell in _read(registry, stage):
            is_running = cell.state == "queued" and (stage.seq, cell.index) in running
            found.append(
                {
                    "id": cell.id,
                    "stage": stage.spec.name,
                    "params": cell.params,
                    "state": "running" if is_running else cell.state,
                    "attempts": cell.attempts + is_running,
                    "metrics": {} if hidden or cell.metrics is None else cell.metrics,
                    **marks,
                }
            )
    return found


@without_collections()
def records(registry: Registry, name: str) -> list[Json]:
    stages = registry.outline().named(name)
    return [row for stage in stages for row in flat_records(stage, _read(registry, stage))]
