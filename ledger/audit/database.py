"""What an audit reads of a live ledger: its stored rows, and its queue index."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ledger.audit.rules import Rules
from ledger.audit.stored import Stored
from ledger.errors import VerificationFailed
from ledger.store.chain import RECORD_STATES
from ledger.store.database import Database

_PAGE_ROWS = 500  # few enough to stay in the processor's cache
_PAGE = """
SELECT seq, kind, protocol, stage, cell, CAST(hash AS BLOB), link, CAST(body AS BLOB)
FROM entries WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"""
_TALLIES = "SELECT stage, first_cell, cells, ok, nonfinite, timeout, attempts FROM tallies"
_QUEUE = "SELECT stage, count(*), total(cell), total(spent), count(claim) FROM queue GROUP BY stage"
_SPOOLS = "SELECT id FROM spools WHERE NOT ended"


def pages(database: Database, length: int) -> Iterator[list[Stored]]:
    """The rows up to a place. Each page is its own short read, so workers go on meanwhile."""
    after: float = float("-inf")
    while True:
        with database.reading() as connection:
            try:
                page = connection.execute(_PAGE, (after, length, _PAGE_ROWS)).fetchall()
            except sqlite3.OperationalError as error:
                if getattr(error, "sqlite_errorcode", 1) != sqlite3.SQLITE_ERROR:
                    raise
                raise VerificationFailed(f"The chain's table was altered: {error}.") from None
        if not page:
            return
        yield page
        after = page[-1][0]


@dataclass(frozen=True)
class QueueIndex:
    """Sums over the index, read in the same transaction as the chain's length."""

    tallies: dict[int, tuple[Any, ...]]
    queue: dict[int, tuple[Any, ...]]
    open_claims: set[str]

    @classmethod
    def read(cls, connection: sqlite3.Connection) -> QueueIndex:
        ask = connection.execute
        tallies, queue = ({row[0]: row[1:] for row in ask(sums)} for sums in (_TALLIES, _QUEUE))
        return cls(tallies, queue, {id for (id,) in ask(_SPOOLS)})

    @classmethod
    def following_from(cls, rules: Rules) -> QueueIndex:
        tallies, queue = {}, {}
        for seq, stage in rules.stages.items():
            if cells := stage.cells:
                counts = stage.counts()
                records = [counts[state] for state in RECORD_STATES]
                attempts = 0 if stage.stage.imported else sum([cell.attempts for cell in cells])
                tallies[seq] = (stage.first_cell, len(cells), *records, attempts)
                if waiting := [cell for cell in cells if cell.metrics is None]:
                    queue[seq] = (
                        len(waiting),
                        sum(cell.index for cell in waiting),
                        sum(cell.spent for cell in waiting),
                        sum(cell.index in stage.claimed for cell in waiting),
                    )
        return cls(tallies, queue, {id for stage in rules.stages.values() for id in stage.claims})
