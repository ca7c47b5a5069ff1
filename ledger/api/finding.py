"""Finding the one row that a user means by an ID or a name."""

from __future__ import annotations

import re

from ledger.errors import BadInput
from ledger.registry.registry import Registry
from ledger.store.chain import Entry
from ledger.wording import short


def is_name(registry: Registry, text: str) -> bool:
    return text in registry.outline().protocols or not re.fullmatch("[0-9a-fA-F]+", text)


def find(registry: Registry, id: str) -> Entry:
    if is_name(registry, id):
        stage = registry.outline().named(id)[-1]
        return stage.entry if "/" in id or stage.imported else stage.protocol.versions[-1]
    with registry.reading() as reader:
        found = reader.rows_with_prefix(id, limit=5)
    if not found:
        raise BadInput(
            f"No row's hash starts with {id}. `ledger cells NAME` and `history` list IDs."
        )
    if len({entry.id for entry in found}) > 1:
        some = ", ".join(f"{entry.id[: len(id) + 6]} ({entry.kind})" for entry in found)
        raise BadInput(f"Several rows start with {id}: {some}. Give more digits.")
    return found[0]


def cell_of(registry: Registry, entry: Entry) -> Entry:
    """The cell that a cell, attempt or record row is about."""
    if entry.stage is None or entry.cell is None:
        raise BadInput(f"{short(entry.id)} is a {entry.kind}, not a cell: see `ledger cells NAME`.")
    with registry.reading() as reader:
        return reader.rows_of_cell(entry.stage, entry.cell)[0]


def find_cell(registry: Registry, id: str) -> Entry:
    return cell_of(registry, find(registry, id))
