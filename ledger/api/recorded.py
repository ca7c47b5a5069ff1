"""A recorded cell and all that it ran with, from this ledger or from a bundle."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledger.api import finding
from ledger.errors import BadInput
from ledger.registry.registry import Registry
from ledger.registry.replays import RecordedCell
from ledger.wording import listed


def _require_id(id: str, where: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]+", id):
        raise BadInput(f"{id!r} is not a cell's ID. {where} lists them.")
    return id.lower()


def in_ledger(registry: Registry, id: str) -> RecordedCell:
    cell = finding.find_cell(registry, _require_id(id, "`ledger cells NAME`"))
    assert cell.stage is not None and cell.cell is not None
    with registry.reading() as reader:
        rows = reader.rows_of_cell(cell.stage, cell.cell)
        outline = reader.outline
    return RecordedCell(outline.by_seq[cell.stage], list(rows), outline, registry.objects)


@contextmanager
def in_bundle(path: Path, id: str) -> Iterator[RecordedCell]:
    """The bundle is verified first, and only ever read."""
    from ledger.audit.bundle import open_bundle

    start = _require_id(id, "The bundle's records.csv")
    with open_bundle(path) as evidence:
        found = {
            (row.stage, row.cell): row.id
            for row in evidence.rows()
            if row.stage is not None and row.cell is not None and row.id.startswith(start)
        }
        if not found:
            raise BadInput(f"{path} has no cell {id}. Its records.csv lists them.")
        if len(found) > 1:
            some = listed([each[: len(id) + 6] for each in found.values()])
            raise BadInput(f"Several rows start with {id}: {some}. Give more digits.")
        ((seq, index),) = found
        stage = evidence.outline.by_seq[seq]
        rows = [row for row in evidence.rows(stage) if row.cell == index]
        yield RecordedCell(stage, rows, evidence.outline, evidence.objects, str(evidence.receipt))
