"""A stage's rows between two places in the chain, read in bulk for a watcher."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ledger.canonical import Json
from ledger.store.bodies import body_of
from ledger.store.database import Database, scalar

ATTEMPT = -1


class Windows:
    """Each question is one short read, of the rows past `after` and up to `upto`."""

    def __init__(self, database: Database, stage: int) -> None:
        self._database, self._stage = database, stage

    def bodies(self, kind: str, after: int, upto: int) -> Iterator[tuple[int, Json]]:
        """Each with its cell's index."""
        flat = self._read(f"CASE kind WHEN '{kind}' THEN body END", after, upto)
        return zip(flat[::2], flat[1::2], strict=True)

    def results(self, codes: Mapping[str, int], after: int, upto: int) -> list[int]:
        """For each attempt or record in turn, its cell and then ATTEMPT or its state's code."""
        cases = " ".join(f"WHEN '{state}' THEN {code}" for state, code in codes.items())
        state = f"CASE json_extract(body, '$.state') {cases} END"
        item = f"CASE kind WHEN 'attempt' THEN {ATTEMPT} WHEN 'record' THEN {state} END"
        return self._read(item, after, upto)

    def _read(self, item: str, after: int, upto: int) -> list[Any]:
        """Each row's cell and item, unless that is null.

        SQLite joins them into one JSON text, which is far quicker than a row each.
        """
        query = (
            f"SELECT group_concat(cell || ',' || {item}) FROM entries INDEXED BY entries_by_stage"
            " WHERE stage = ? AND seq > ? AND seq <= ?"
        )
        with self._database.reading() as connection:
            text = scalar(connection, query, self._stage, after, upto)
        return list(body_of(f"[{text or ''}]"))
