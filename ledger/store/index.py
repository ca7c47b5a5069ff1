"""Keeps the queue index in step with the chain. Nothing else writes to it but a spool's offset."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from ledger import canonical
from ledger.store import entries
from ledger.store.chain import GIVES_A_RECORD, SPENDS_A_RETRY, Entry, can_be_resumed
from ledger.store.database import insert, scalar

_LISTED = "cell IN (SELECT value FROM json_each(?))"
_Recorded = defaultdict[int | None, list[int | None]]  # cells, by their stage


def apply(connection: Connection, new: Sequence[Entry]) -> None:
    """Account for rows that have just joined the chain."""
    run = connection.execute
    sums: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
    cells = [entry for entry in new if entry.kind == "cell"]
    if cells:
        rows: list[Any] = [(cell.stage, cell.cell, cell.body.get("group")) for cell in cells]
        insert(connection, "queue (stage, cell, grp)", rows)
        for cell in cells:
            if cell.cell == 0:
                run("INSERT INTO tallies (stage, first_cell) VALUES (?, ?)", (cell.stage, cell.seq))
        for stage, count in Counter(cell.stage for cell in cells).items():
            sums[stage]["cells"] += count

    grouped = _grouped_stages(connection, {entry.stage for entry in new if entry.kind == "attempt"})
    recorded: _Recorded = defaultdict(list)
    for entry in new:
        body = entry.body
        if entry.kind == "attempt":
            total: Any = sums[entry.stage]
            total["attempts"] += 1
            total["seconds"] += body["wall_seconds"]
            total["core_seconds"] += body["wall_seconds"] * body["cores"]
            if entry.stage in grouped:
                _pin_group(connection, entry)
            if body["outcome"] not in GIVES_A_RECORD:
                _charge(connection, entry)
        elif entry.kind == "record":
            sums[entry.stage][body["state"]] += 1
            recorded[entry.stage].append(entry.cell)
        elif entry.kind in _HANDLERS:
            _dequeue(connection, recorded)
            _HANDLERS[entry.kind](connection, entry)
    _dequeue(connection, recorded)

    for stage, total in sums.items():
        additions = ", ".join(f"{name} = {name} + ?" for name in total)
        run(f"UPDATE tallies SET {additions} WHERE stage = ?", (*total.values(), stage))


def rebuild(connection: Connection) -> None:
    for table in ("queue", "spools", "tallies"):
        connection.execute(f"DELETE FROM {table}")
    for page in entries.scan(connection):
        apply(connection, page)


def mark_collected(connection: Connection, claim: int, offset: int) -> None:
    connection.execute("UPDATE spools SET collected = ? WHERE claim = ?", (offset, claim))


def _dequeue(connection: Connection, recorded: _Recorded) -> None:
    for stage, cells in recorded.items():
        query = f"DELETE FROM queue WHERE stage = ? AND {_LISTED}"
        connection.execute(query, (stage, canonical.dumps(cells)))
    recorded.clear()


def _grouped_stages(connection: Connection, stages: set[int | None]) -> set[int | None]:
    query = "SELECT grp FROM queue WHERE stage = ? LIMIT 1"
    return {stage for stage in stages if scalar(connection, query, stage) is not None}


def _pin_group(connection: Connection, attempt: Entry) -> None:
    connection.execute(
        "UPDATE queue INDEXED BY queue_by_group SET device = :device WHERE stage = :stage AND grp ="
        " (SELECT grp FROM queue WHERE stage = :stage AND cell = :cell AND device IS NULL)",
        {"device": attempt.body["device"], "stage": attempt.stage, "cell": attempt.cell},
    )


def _charge(connection: Connection, attempt: Entry) -> None:
    body = attempt.body
    connection.execute(
        "UPDATE queue SET tried = 1, spent = spent + ?, elapsed = elapsed + ?,"
        " previous = coalesce(?, previous) WHERE stage = ? AND cell = ?",
        (
            body["outcome"] in SPENDS_A_RETRY,
            body["wall_seconds"],
            body["claim"] if can_be_resumed(body) else None,
            attempt.stage,
            attempt.cell,
        ),
    )


def _claim(connection: Connection, claim: Entry) -> None:
    cells = claim.body["cells"]
    connection.execute(
        f"UPDATE queue SET claim = ?, tried = 0 WHERE stage = ? AND {_LISTED}",
        (claim.seq, claim.stage, canonical.dumps(cells)),
    )
    connection.execute(
        "INSERT INTO spools (claim, id, stage, lowest_cell, highest_cell) VALUES (?, ?, ?, ?, ?)",
        (claim.seq, claim.id, claim.stage, min(cells), max(cells)),
    )


def _end(connection: Connection, end: Entry) -> None:
    run = connection.execute
    query = "SELECT claim, stage, lowest_cell, highest_cell FROM spools WHERE id = ?"
    spool = run(query, (end.body["claim"],)).fetchone()
    run(
        "UPDATE queue SET claim = NULL WHERE claim = ? AND stage = ? AND cell BETWEEN ? AND ?",
        spool,
    )
    if end.body["closed"]:
        run("DELETE FROM spools WHERE claim = ?", (spool[0],))
    else:
        run(
            "UPDATE spools SET ended = 1, collected = ? WHERE claim = ?",
            (end.body["spool"]["size"], spool[0]),
        )


def _late(connection: Connection, late: Entry) -> None:
    connection.execute(
        "UPDATE spools SET collected = ? WHERE id = ? AND ended",
        (late.body["offset"], late.body["claim"]),
    )


def _retry(connection: Connection, retry: Entry) -> None:
    for change, key in (("spent = 0", "cells"), ("device = NULL", "moved")):
        connection.execute(
            f"UPDATE queue SET {change} WHERE stage = ? AND {_LISTED}",
            (retry.stage, canonical.dumps(retry.body[key])),
        )


_HANDLERS = {"claim": _claim, "end": _end, "late": _late, "retry": _retry}
