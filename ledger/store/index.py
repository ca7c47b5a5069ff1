"""Keeps the queue index in step with the chain. Nothing else writes to it but a spool's offset."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from ledger import canonical
from ledger.store import entries, schema
from ledger.store.chain import GIVES_A_RECORD, SPENDS_A_RETRY, Entry, can_be_resumed

_LISTED = "cell IN (SELECT value FROM json_each(?))"


def apply(connection: Connection, new: Sequence[Entry]) -> None:
    """Account for rows that have just joined the chain."""
    run = connection.exec_driver_sql
    sums: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
    cells = [entry for entry in new if entry.kind == "cell"]
    if cells:
        rows: list[Any] = [(cell.stage, cell.cell, cell.body.get("group")) for cell in cells]
        run("INSERT INTO queue (stage, cell, grp) VALUES (?, ?, ?)", rows)
        for cell in cells:
            if cell.cell == 0:
                run("INSERT INTO tallies (stage, first_cell) VALUES (?, ?)", (cell.stage, cell.seq))
        for stage, count in Counter(cell.stage for cell in cells).items():
            sums[stage]["cells"] += count

    grouped = _grouped_stages(connection, {entry.stage for entry in new if entry.kind == "attempt"})
    recorded: list[Any] = []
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
            recorded.append((entry.stage, entry.cell))
        elif entry.kind in _HANDLERS:
            _dequeue(connection, recorded)
            _HANDLERS[entry.kind](connection, entry)
    _dequeue(connection, recorded)

    for stage, total in sums.items():
        additions = ", ".join(f"{name} = {name} + ?" for name in total)
        run(f"UPDATE tallies SET {additions} WHERE stage = ?", (*total.values(), stage))


def rebuild(connection: Connection) -> None:
    for table in (schema.queue, schema.spools, schema.tallies):
        connection.execute(table.delete())
    for page in entries.scan(connection):
        apply(connection, page)


def mark_collected(connection: Connection, claim: int, offset: int) -> None:
    connection.exec_driver_sql("UPDATE spools SET collected = ? WHERE claim = ?", (offset, claim))


def _dequeue(connection: Connection, recorded: list[Any]) -> None:
    if recorded:
        connection.exec_driver_sql("DELETE FROM queue WHERE stage = ? AND cell = ?", recorded)
        recorded.clear()


def _grouped_stages(connection: Connection, stages: set[int | None]) -> set[int | None]:
    query = "SELECT grp FROM queue WHERE stage = ? LIMIT 1"
    ask = connection.exec_driver_sql
    return {stage for stage in stages if ask(query, (stage,)).scalar() is not None}


def _pin_group(connection: Connection, attempt: Entry) -> None:
    connection.exec_driver_sql(
        "UPDATE queue INDEXED BY queue_by_group SET device = :device WHERE stage = :stage AND grp ="
        " (SELECT grp FROM queue WHERE stage = :stage AND cell = :cell AND device IS NULL)",
        {"device": attempt.body["device"], "stage": attempt.stage, "cell": attempt.cell},
    )


def _charge(connection: Connection, attempt: Entry) -> None:
    body = attempt.body
    connection.exec_driver_sql(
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
    connection.exec_driver_sql(
        f"UPDATE queue SET claim = ?, tried = 0 WHERE stage = ? AND {_LISTED}",
        (claim.seq, claim.stage, canonical.dumps(cells)),
    )
    connection.exec_driver_sql(
        "INSERT INTO spools (claim, id, stage, lowest_cell, highest_cell) VALUES (?, ?, ?, ?, ?)",
        (claim.seq, claim.id, claim.stage, min(cells), max(cells)),
    )


def _end(connection: Connection, end: Entry) -> None:
    run = connection.exec_driver_sql
    query = "SELECT claim, stage, lowest_cell, highest_cell FROM spools WHERE id = ?"
    spool = run(query, (end.body["claim"],)).one()
    run(
        "UPDATE queue SET claim = NULL WHERE claim = ? AND stage = ? AND cell BETWEEN ? AND ?",
        tuple(spool),
    )
    if end.body["closed"]:
        run("DELETE FROM spools WHERE claim = ?", (spool.claim,))
    else:
        run(
            "UPDATE spools SET ended = 1, collected = ? WHERE claim = ?",
            (end.body["spool"]["size"], spool.claim),
        )


def _late(connection: Connection, late: Entry) -> None:
    connection.exec_driver_sql(
        "UPDATE spools SET collected = ? WHERE id = ? AND ended",
        (late.body["offset"], late.body["claim"]),
    )


def _retry(connection: Connection, retry: Entry) -> None:
    for change, key in (("spent = 0", "cells"), ("device = NULL", "moved")):
        connection.exec_driver_sql(
            f"UPDATE queue SET {change} WHERE stage = ? AND {_LISTED}",
            (retry.stage, canonical.dumps(retry.body[key])),
        )


_HANDLERS = {"claim": _claim, "end": _end, "late": _late, "retry": _retry}
