"""A stage's cells: the rows that define them, and what their attempts and records add up to."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ledger import canonical, gates
from ledger.canonical import Json
from ledger.gates import Row, Table
from ledger.protocol import cells, planned
from ledger.state.outline import FrozenStage
from ledger.store.chain import GIVES_A_RECORD, RECORD_STATES, SPENDS_A_RETRY, Entry, StageRow

IMPORTED_FACTS = ("attempts", "device", "environment", "revision", "wall_seconds")


def cell_bodies(stage: FrozenStage) -> Iterator[Json]:
    """The cell rows that a stage's plan gives. The selections that it needs must exist."""
    spec, stage_id = stage.spec, stage.id
    needs_selections = bool(spec.needed_selections)
    groups: dict[str, int] = {}
    for index, params in enumerate(cells.expand(spec)):
        body = {"kind": "cell", "stage": stage_id, "index": index, "params": params}
        if needs_selections:
            body |= _with_selections(stage, params)
        if spec.together:
            key = canonical.dumps([params.get(name) for name in spec.together])
            body["group"] = groups.setdefault(key, len(groups))
        yield body


def _with_selections(stage: FrozenStage, params: Json) -> Json:
    used: dict[str, str] = {}

    def chosen(reference: str) -> Any:
        source, _, name = reference.partition(".")
        selection = stage.source(source).selections[name]
        used[reference] = selection.id
        return gates.chosen_for(selection.body, params)

    filled = cells.fill(params, chosen)
    return {"params": filled, "selections": used} if used else {}


@dataclass(slots=True)
class CellState(Row):
    """`state` is never `running` here: only a live claim's spool can tell that."""

    index: int = 0
    group: int | None = None
    spent: int = 0
    """Retries spent since it was last requeued by hand."""
    unaccounted: int = 0
    setbacks: tuple[Json, ...] = ()
    """The bodies of its attempts that gave no record."""


class StageCells:
    def __init__(self, stage: FrozenStage) -> None:
        self.stage = stage
        self.cells: list[CellState] = []
        self.length = 0
        """The place of the last row added."""
        self.yielded = False
        """Whether any metric has come out of the stage; progress counts."""
        self.group_devices: dict[int, set[str]] = {}

    def add(self, rows: Iterable[StageRow]) -> None:
        """Take in the stage's next rows, in chain order."""
        known, revision = self.cells, self.stage.revision.get("tree")
        imported = self.stage.imported
        for seq, index, id, body in rows:
            self.length, kind = seq, body["kind"]
            if index is None:
                self._add_event(kind, body)
            elif kind == "cell":
                cell = CellState(body["params"], id)
                cell.index, cell.group, cell.revision = index, body.get("group"), revision
                known.append(cell)
            elif kind == "attempt":
                self._add_attempt(known[index], body)
            elif kind == "record":
                cell = known[index]
                cell.state, cell.metrics = sys.intern(body["state"]), body["metrics"]
                self.yielded = True
                if imported:  # no attempt tells of these, but the file may
                    for fact in IMPORTED_FACTS:
                        setattr(cell, fact, body.get("facts", {}).get(fact, getattr(cell, fact)))

    def _add_attempt(self, cell: CellState, attempt: Json) -> None:
        cell.attempts += 1
        cell.wall_seconds = (cell.wall_seconds or 0.0) + attempt["wall_seconds"]
        cell.device = sys.intern(attempt["device"])
        cell.environment = sys.intern(attempt["environment"])
        if cell.group is not None:
            self.group_devices.setdefault(cell.group, set()).add(cell.device)
        if "progress" in attempt:
            self.yielded = True
            cell.last_finite = (cell.last_finite or {}) | attempt["progress"]["last_finite"]
        if attempt["outcome"] not in GIVES_A_RECORD:
            cell.setbacks += (attempt,)
            cell.spent += attempt["outcome"] in SPENDS_A_RETRY
            if cell.spent > self.stage.spec.retries:
                cell.state = "failed"

    def _add_event(self, kind: str, body: Json) -> None:
        if kind == "end":
            for index in body["unaccounted"]:
                self.cells[index].unaccounted += 1
        elif kind == "retry":
            for index in body["cells"]:
                self.cells[index].spent, self.cells[index].state = 0, "queued"
        elif kind == "late":
            self.yielded = True

    def counts(self) -> dict[str, int]:
        found = Counter(cell.state for cell in self.cells)
        return {state: found[state] for state in ("queued", "failed", *RECORD_STATES)}

    @property
    def complete(self) -> bool:
        counts = self.counts()
        allowed = self.stage.spec.max_failed
        return bool(self.cells) and not counts["queued"] and counts["failed"] <= allowed

    def table(self) -> Table:
        return planned.table(self.stage.spec, self.cells)


def state_without_record(stage: FrozenStage, index: int, attempts: list[Entry]) -> str:
    """What `StageCells` finds for a cell, from that cell's attempts alone."""
    retries = [e.seq for e in stage.events if e.kind == "retry" and index in e.body["cells"]]
    since = max(retries, default=0)
    spent = sum(row.seq > since and row.body["outcome"] in SPENDS_A_RETRY for row in attempts)
    return "failed" if spent > stage.spec.retries else "queued"
