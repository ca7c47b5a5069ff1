"""Questions to the queue index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple

from ledger import canonical
from ledger.store import entries
from ledger.store.chain import Entry


class Waiting(NamedTuple):
    """A cell that has no record yet."""

    cell: int
    group: int | None
    device: str | None
    spent: int
    elapsed: float
    previous: str | None


_WAITING = "SELECT cell, grp, device, spent, elapsed, previous FROM queue"


@dataclass(frozen=True)
class Tally:
    first_cell: int = 0
    cells: int = 0
    ok: int = 0
    nonfinite: int = 0
    timeout: int = 0
    attempts: int = 0
    seconds: float = 0.0
    core_seconds: float = 0.0
    failed: int = 0

    @property
    def records(self) -> int:
        return self.ok + self.nonfinite + self.timeout

    @property
    def to_run(self) -> int:
        return self.cells - self.records - self.failed


@dataclass(frozen=True)
class OpenSpool:
    claim: Entry
    collected: int
    """How many of its bytes have become rows."""
    ended: bool


def tally(connection: Connection, stage: int, retries: int) -> Tally:
    row = connection.execute(
        "SELECT first_cell, cells, ok, nonfinite, timeout, attempts, seconds, core_seconds,"
        " (SELECT count(*) FROM queue INDEXED BY queue_by_spent"
        "  WHERE stage = :stage AND spent > 0 AND spent > :retries)"
        " FROM tallies WHERE stage = :stage",
        {"stage": stage, "retries": retries},
    ).fetchone()
    return Tally(*row) if row else Tally()


def failed(connection: Connection, stage: int, retries: int) -> list[int]:
    """The cells whose retries have run out."""
    found = connection.execute(
        "SELECT json_group_array(cell) FROM queue INDEXED BY queue_by_spent"
        " WHERE stage = ? AND spent > 0 AND spent > ?",
        (stage, retries),
    )
    return list(canonical.loads(found.fetchone()[0]))


def claimable(
    connection: Connection, stage: int, retries: int, device: str | None, about: int
) -> list[Waiting]:
    """The next `about` free cells and the rest of their groups, in the order to run them.

    Groups pinned elsewhere than `device` are passed over; None stands for any device.
    """
    free = "stage = :stage AND claim IS NULL AND spent <= :retries"
    given = {"stage": stage, "retries": retries, "device": device, "about": about}
    rows = connection.execute(
        f"{_WAITING} AS this WHERE {free} AND (grp IS NULL OR"
        " (device IS NULL OR :device IS NULL OR device = :device) AND NOT EXISTS ("
        "  SELECT 1 FROM queue INDEXED BY queue_by_group"
        "  WHERE stage = :stage AND grp = this.grp AND claim IS NOT NULL))"
        " ORDER BY cell LIMIT :about",
        given,
    )
    first = list(map(Waiting._make, rows))
    if not first or first[0].group is None:
        return first
    whole = connection.execute(
        f"{_WAITING} INDEXED BY queue_by_group WHERE {free} AND grp IS NOT NULL"
        " AND grp IN (SELECT value FROM json_each(:groups)) ORDER BY grp, cell",
        given | {"groups": canonical.dumps([row.group for row in first])},
    )
    cells: list[Waiting] = []
    for waiting in map(Waiting._make, whole):
        if len(cells) >= about and waiting.group != cells[-1].group:
            break
        cells.append(waiting)
    return cells


def pinned(connection: Connection, stage: int) -> list[Waiting]:
    query = f"{_WAITING} WHERE stage = ? AND device IS NOT NULL AND claim IS NULL"
    return list(map(Waiting._make, connection.execute(query, (stage,))))


def untried(connection: Connection, claim: Entry) -> set[int]:
    """The claim's cells for which it has not yet given an attempt."""
    cells = claim.body["cells"]
    rows = connection.execute(
        "SELECT cell FROM queue WHERE stage = ? AND cell BETWEEN ? AND ?"
        " AND claim = ? AND NOT tried",
        (claim.stage, min(cells), max(cells), claim.seq),
    )
    return {cell for (cell,) in rows}


def spools(
    connection: Connection, *, ended: bool = False, known: Sequence[OpenSpool] = ()
) -> list[OpenSpool]:
    """Those of the open claims; with `ended`, also those that could still get late events.

    The claims of an earlier answer, `known`, are not read again: each may list thousands of cells.
    """
    query = "SELECT claim, collected, ended FROM spools WHERE ended <= ? ORDER BY claim"
    rows = connection.execute(query, (ended,)).fetchall()
    claims = {each.claim.seq: each.claim for each in known}
    if new := [seq for seq, _, _ in rows if seq not in claims]:
        claims |= {claim.seq: claim for claim in entries.at(connection, new)}
    return [OpenSpool(claims[seq], collected, bool(over)) for seq, collected, over in rows]


def spool_of(connection: Connection, claim: Entry) -> OpenSpool | None:
    query = "SELECT collected, ended FROM spools WHERE claim = ?"
    row = connection.execute(query, (claim.seq,)).fetchone()
    return OpenSpool(claim, row[0], bool(row[1])) if row else None


def has_open_claim(connection: Connection, stage: int) -> bool:
    query = "SELECT 1 FROM spools WHERE stage = ? AND NOT ended"
    return connection.execute(query, (stage,)).fetchone() is not None
