"""The rows that work leaves: a claim, its attempts and their records, and its end."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from ledger.canonical import Json
from ledger.registry import advancing
from ledger.registry.registry import Reader, Transaction
from ledger.state.outline import FrozenStage
from ledger.state.standing import standing
from ledger.store import entries, queue
from ledger.store.chain import Entry


def claimable(
    reader: Reader, stage: FrozenStage, device: str | None, about: int
) -> list[queue.Waiting]:
    """Free cells of a stage that may run: about so many, in whole groups. See `queue.claimable`."""
    if standing(stage).state != "open":
        return []
    return queue.claimable(reader.connection, stage.seq, stage.spec.retries, device, about)


def claim(
    transaction: Transaction, stage: FrozenStage, cells: Sequence[queue.Waiting], **executor: Any
) -> Entry:
    """Chain a claim on cells that `claimable` gave in this same transaction."""
    opened = {name: stage.inputs[name]["sha256"] for name in stage.spec.opens}
    if stage.start is None:
        transaction.event("start", stage)
        for name, sha256 in opened.items():
            transaction.event("opening", stage, input=name, sha256=sha256)
    if opened:
        executor["opens"] = opened
    return transaction.event("claim", stage, cells=[cell.cell for cell in cells], **executor)


def stage_of(reader: Reader, claim: Entry) -> FrozenStage:
    assert claim.stage is not None
    return reader.outline.by_seq[claim.stage]


def salt() -> str:
    """A bundle shows a withheld row's hash, from which a short metric could else be guessed."""
    return os.urandom(12).hex()


def add_attempts(transaction: Transaction, claim: Entry, attempts: Sequence[Json]) -> list[Json]:
    """Chain a claim's finished attempts, each with its record if it gave one.

    A claim gives a cell at most one attempt. Returns those that it had no right to give.
    """
    if not attempts:
        return []
    stage = stage_of(transaction, claim)
    owed = queue.untried(transaction.connection, claim)
    first = transaction.tally(stage).first_cell
    ids = entries.ids_at(transaction.connection, [first + each["index"] for each in attempts])
    protocol, surplus = claim.protocol, []
    for finished in attempts:
        index = finished["index"]
        if index not in owed:
            surplus.append(finished)
            continue
        owed.remove(index)
        cell = ids[first + index]
        body: Json = finished | {"kind": "attempt", "cell": cell, "claim": claim.id}
        del body["index"]
        result = body.pop("record", None)
        if "progress" in body:
            body["salt"] = salt()
        attempt = transaction.append(protocol, body, stage.seq, index)
        if result is not None:
            record = result | {
                "kind": "record",
                "cell": cell,
                "attempt": attempt.id,
                "salt": salt(),
            }
            transaction.append(protocol, record, stage.seq, index)
    return [each for each in surplus if not _is_chained(transaction, stage, claim, each)]


def _is_chained(reader: Reader, stage: FrozenStage, claim: Entry, finished: Json) -> bool:
    """A rebuilt index forgets how far a spool was read, so its attempts come round again."""
    return any(
        (row.body.get("claim"), row.body.get("started")) == (claim.id, finished["started"])
        for row in reader.rows_of_cell(stage.seq, finished["index"])
    )


def add_late(transaction: Transaction, claim: Entry, events: Sequence[Json], offset: int) -> None:
    """Keep events that came after their claim's end, or twice. They never become records."""
    transaction.event(
        "late", stage_of(transaction, claim), claim=claim.id, events=events, offset=offset
    )


def end(
    transaction: Transaction, claim: Entry, spool: Json, left: Sequence[int] | None, **remarks: Any
) -> Entry:
    """End a claim. If its executor closed it, `left` lists the cells that it never began."""
    stage = stage_of(transaction, claim)
    unaccounted = queue.untried(transaction.connection, claim).difference(left or ())
    entry = transaction.event(
        "end",
        stage,
        claim=claim.id,
        spool=spool,
        closed=left is not None,
        unaccounted=sorted(unaccounted),
        **remarks,
    )
    advancing.advance(transaction, stage.protocol)
    return entry
