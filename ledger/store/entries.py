"""Reading the chain's rows, and appending to it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, TextClause, bindparam, func, select

from ledger import canonical
from ledger.canonical import Json
from ledger.errors import VerificationFailed
from ledger.store.chain import GENESIS, Entry, Receipt, link, scope
from ledger.store.database import Database
from ledger.store.schema import FOUND_BY_HASH, IN_OUTLINE, entries

PAGE = 2_000  # rows to a read: few enough to stay in the cache, and never to hold up a writer

column = entries.c
_ROWS = select(
    column.seq, column.kind, column.protocol, column.stage, column.cell, column.hash, column.body
).order_by(column.seq)
_HEAD = select(column.seq, column.link).order_by(column.seq.desc()).limit(1)
_OUTLINE = _ROWS.where(IN_OUTLINE, column.seq > bindparam("after"))
_LISTED = func.json_each(bindparam("listed")).table_valued("value")
_AT = _ROWS.where(column.seq.in_(select(_LISTED.c.value)))
_IDS_AT = _AT.with_only_columns(column.seq, column.hash)

Condition = ColumnElement[bool] | TextClause


def receipt(connection: Connection) -> Receipt:
    last = connection.execute(_HEAD).first()
    return Receipt(*last) if last else Receipt(0, GENESIS)


def leads_to(connection: Connection, earlier: Receipt) -> bool:
    """Whether the link stored at a receipt's place is still its head. Nothing is hashed."""
    query = select(column.link).where(column.seq == earlier.length)
    return bool(connection.execute(query).scalar() == earlier.head)


def outline(connection: Connection, after: int) -> list[Entry]:
    return _fetch(connection, _OUTLINE, after=after)


def at(connection: Connection, seqs: Sequence[int]) -> list[Entry]:
    """The rows at these places, in chain order."""
    return _fetch(connection, _AT, listed=canonical.dumps(seqs))


def ids_at(connection: Connection, seqs: Sequence[int]) -> dict[int, str]:
    rows = connection.execute(_IDS_AT, {"listed": canonical.dumps(seqs)}).all()
    return {seq: row_hash.hex() for seq, row_hash in rows}


def of_cell(connection: Connection, stage: int, cell: int) -> list[Entry]:
    # Sorted here: asked for chain order, SQLite would walk the whole stage's index instead.
    query = _ROWS.order_by(None).where(column.stage == stage, column.cell == cell)
    return sorted(_fetch(connection, query), key=lambda entry: entry.seq)


def with_prefix(connection: Connection, prefix: str, limit: int) -> list[Entry]:
    """Rows whose hash starts with these hex digits. Attempts and records are sought last."""
    if not re.fullmatch("[0-9a-f]{1,64}", prefix):
        return []
    lowest, highest = (bytes.fromhex(prefix.ljust(64, digit)) for digit in "0f")
    query = _ROWS.order_by(None).where(column.hash.between(lowest, highest)).limit(limit)
    return _fetch(connection, query.where(FOUND_BY_HASH)) or _fetch(connection, query)


def scan(
    source: Database | Connection, *conditions: Condition, after: int = 0
) -> Iterator[list[Entry]]:
    """Pages of the matching rows, in chain order. Given a database, each is its own short read."""
    query = _ROWS.where(*conditions, column.seq > bindparam("after")).limit(PAGE)
    while True:
        if isinstance(source, Database):
            with source.reading() as connection:
                rows = _tuples(connection, query, after=after)
        else:
            rows = _tuples(source, query, after=after)
        if rows:
            yield _decode(rows)
        if len(rows) < PAGE:
            return
        after = rows[-1][0]


def _fetch(connection: Connection, query: Select[Any], **parameters: Any) -> list[Entry]:
    return _decode(_tuples(connection, query, **parameters))


def _tuples(connection: Connection, query: Select[Any], **parameters: Any) -> Sequence[Any]:
    """The driver's own rows: SQLAlchemy's wrappers would add a fifth to a long read."""
    with connection.execute(query, parameters) as result:
        return result.cursor.fetchall()


def _decode(rows: Sequence[Any]) -> list[Entry]:
    try:
        # One call is faster than many, and lets the bodies share their keys' memory.
        bodies = canonical.loads(f"[{','.join([row[6] for row in rows])}]")
        return [
            Entry(seq, kind, protocol, stage, cell, row_hash.hex(), body)
            for (seq, kind, protocol, stage, cell, row_hash, _), body in zip(
                rows, bodies, strict=True
            )
        ]
    except (ValueError, TypeError, AttributeError) as error:
        raise VerificationFailed(
            f"A row from {rows[0][0]} to {rows[-1][0]} is damaged. `ledger verify` names it."
        ) from error


class Appender:
    """Adds rows to the chain within one write transaction, many to a statement."""

    _INSERT = "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)"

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
        if self._rows:
            self._connection.exec_driver_sql(self._INSERT, self._rows)
            self._rows = []
