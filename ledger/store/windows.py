"""One kind of a stage's rows between two places in the chain, read in bulk for a watcher."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ledger.canonical import Json
from ledger.store.bodies import body_of
from ledger.store.database import Database, scalar


class Windows:
    """Each question is one short read, of the rows past `after` and up to `upto`."""

    def __init__(self, database: Database, stage: int) -> None:
        self._database, self._stage = database, stage

    def bodies(self, kind: str, after: int, upto: int) -> Iterator[tuple[int, Json]]:
        """Each with its cell's index."""
        flat = self._read(kind, "cell || ',' || body", after, upto)
        return zip(flat[::2], flat[1::2], strict=True)

    def attempted(self, after: int, upto: int) -> list[int]:
        """The cell of each attempt."""
        return self._read("attempt", "cell", after, upto)

    def recorded(self, codes: Mapping[str, int], after: int, upto: int) -> list[int]:
        """For each record in turn, its cell and then the code of its state."""
        cases = " ".join(f"WHEN '{state}' THEN {code}" for state, code in codes.items())
        item = f"cell || ',' || CASE json_extract(body, '$.state') {cases} END"
        return self._read("record", item, after, upto)

    def _read(self, kind: str, item: str, after: int, upto: int) -> list[Any]:
        """SQLite joins the items into one JSON text, which is far quicker than a row each."""
        query = (
            f"SELECT group_concat({item}) FROM entries INDEXED BY entries_by_stage"
            " WHERE stage = ? AND seq > ? AND seq <= ? AND kind = ?"
        )
        with self._database.reading() as connection:
            text = scalar(connection, query, self._stage, after, upto, kind)
        return list(body_of(f"[{text or ''}]"))
