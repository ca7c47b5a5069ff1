"""Reading the chain's rows, and appending to it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from sqlite3 import Connection
from typing import Any

from ledger import canonical
from ledger.canonical import Json
from ledger.errors import VerificationFailed
from ledger.store.bodies import body_of
from ledger.store.chain import GENESIS, Entry, Receipt, StageRow, link, scope
from ledger.store.database import Database, insert, scalar
from ledger.store.schema import FOUND_BY_HASH, IN_OUTLINE

PAGE = 2_000  # rows that a writer holds back at most
_READ_ROWS = 500  # few enough to stay in the cache, and never to hold up a writer

_ROWS = "SELECT seq, kind, protocol, stage, cell, hash, body FROM entries"
_LISTED = "seq IN (SELECT value FROM json_each(?))"


def receipt(connection: Connection) -> Receipt:
    last = connection.execute("SELECT seq, link FROM entries ORDER BY seq DESC LIMIT 1").fetchone()
    return Receipt(*last) if last else Receipt(0, GENESIS)


def leads_to(connection: Connection, earlier: Receipt) -> bool:
    """Whether the link stored at a receipt's place is still its head. Nothing is hashed."""
    stored = scalar(connection, "SELECT link FROM entries WHERE seq = ?", earlier.length)
    return bool(stored == earlier.head)


def outline(connection: Connection, after: int) -> list[Entry]:
    return _fetch(connection, f"{IN_OUTLINE} AND seq > ? ORDER BY seq", after)


def at(connection: Connection, seqs: Sequence[int]) -> list[Entry]:
    """The rows at these places, in chain order."""
    return _fetch(connection, f"{_LISTED} ORDER BY seq", canonical.dumps(seqs))


def ids_at(connection: Connection, seqs: Sequence[int]) -> dict[int, str]:
    query = f"SELECT seq, hash FROM entries WHERE {_LISTED}"
    rows = connection.execute(query, [canonical.dumps(seqs)])
    return {seq: row_hash.hex() for seq, row_hash in rows}


def of_cell(connection: Connection, stage: int, cell: int) -> list[Entry]:
    # Sorted here: asked for chain order, SQLite would walk the whole stage's index instead.
    found = _fetch(connection, "stage = ? AND cell = ?", stage, cell)
    return sorted(found, key=lambda entry: entry.seq)


def with_prefix(connection: Connection, prefix: str, limit: int) -> list[Entry]:
    """Rows whose hash starts with these hex digits. Attempts and records are sought last."""
    if not re.fullmatch("[0-9a-f]{1,64}", prefix):
        return []
    given = *(bytes.fromhex(prefix.ljust(64, digit)) for digit in "0f"), limit
    between = "hash BETWEEN ? AND ? LIMIT ?"
    indexed = _fetch(connection, f"{FOUND_BY_HASH} AND {between}", *given)
    return indexed or _fetch(connection, between, *given)


def scan(
    source: Database | Connection, *conditions: str, after: int = 0, **equal: object
) -> Iterator[list[Entry]]:
    """Pages of the rows that meet the conditions and whose columns are `equal`, in chain order."""
    where = " AND ".join([*conditions, *(f"{column} = ?" for column in equal), "seq > ?"])
    return map(_decode, _pages(source, f"{_ROWS} WHERE {where}", *equal.values(), after=after))


def of_stage(source: Database | Connection, stage: int, after: int) -> Iterator[StageRow]:
    """A stage's rows, each decoded only when its turn comes, which keeps them in the cache."""
    query = "SELECT seq, cell, hash, body FROM entries WHERE stage = ? AND seq > ?"
    for rows in _pages(source, query, stage, after=after):
        with _undamaged(rows):
            for seq, cell, row_hash, text in rows:
                yield seq, cell, row_hash.hex(), body_of(text)


def _pages(
    source: Database | Connection, query: str, *parameters: object, after: int
) -> Iterator[list[Any]]:
    """Given a database, each page is its own short read."""
    query += f" ORDER BY seq LIMIT {_READ_ROWS}"
    while True:
        with source.reading() if isinstance(source, Database) else nullcontext(source) as reading:
            rows = reading.execute(query, [*parameters, after]).fetchall()
        if rows:
            yield rows
        if len(rows) < _READ_ROWS:
            return
        after = rows[-1][0]


def _fetch(connection: Connection, where: str, *parameters: object) -> list[Entry]:
    return _decode(connection.execute(f"{_ROWS} WHERE {where}", parameters).fetchall())


def _decode(rows: list[Any]) -> list[Entry]:
    with _undamaged(rows):
        return [
            Entry(seq, kind, protocol, stage, cell, row_hash.hex(), body_of(text))
            for seq, kind, protocol, stage, cell, row_hash, text in rows
        ]


@contextmanager
def _undamaged(rows: list[Any]) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AttributeError) as error:
        raise VerificationFailed(
            f"A row from {rows[0][0]} to {rows[-1][0]} is damaged. `ledger verify` names it."
        ) from error


class Appender:
    """Adds rows to the chain within one write transaction, many to a statement."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        start = receipt(connection)
        self._length, self._head = start.length, start.head
        self._rows: list[tuple[Any, ...]] = []

    def append(self, protocol: str, body: Json, stage: int | None, cell: int | None) -> Entry:
        text = canonical.dumps(body)
        row_hash = hashlib.sha256(text.encode()).digest()
        self._length = seq = self._length + 1
        self._head = link(self._head, scope(protocol), row_hash)
        kind = body["kind"]
        self._rows.append((seq, kind, protocol, stage, cell, row_hash, self._head, text))
        return Entry(seq, kind, protocol, stage, cell, row_hash.hex(), body)

    def flush(self) -> None:
        insert(self._connection, "entries", self._rows)
        self._rows = []
