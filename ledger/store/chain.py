"""Rows, the hash chain that links them, and receipts. Standard library only."""

from __future__ import annotations

import functools
import hashlib
import re
from dataclasses import dataclass

from ledger.canonical import Json
from ledger.errors import BadInput

GENESIS = bytes(32)

BULK_KINDS = ("attempt", "cell", "claim", "end", "record", "seeds")
"""Kinds whose number grows with a stage's cells. All the others make up the outline."""

RECORD_STATES = ("ok", "nonfinite", "timeout")

# An attempt's outcomes.
GIVES_A_RECORD = ("finished", "timeout")
SPENDS_A_RETRY = ("crashed", "lost")
RESUMABLE = ("interrupted", "lost")


def can_be_resumed(attempt: Json) -> bool:
    """Whether the cell's next attempt is given this one's files."""
    return attempt["outcome"] in RESUMABLE and "artifacts" in attempt


@dataclass(slots=True)
class Entry:
    """One row of the chain."""

    seq: int
    """Its place in the chain, from 1."""
    kind: str
    protocol: str
    stage: int | None
    """The `seq` of the stage that it concerns."""
    cell: int | None
    """The index, within that stage, of the cell that it concerns."""
    id: str
    """The SHA-256 of the body's stored bytes, in hex."""
    body: Json

    @property
    def in_stage(self) -> StageRow:
        return self.seq, self.cell, self.id, self.body


StageRow = tuple[int, int | None, str, Json]
"""All that it takes to tell a stage's rows apart: seq, cell, id and body."""


@functools.cache
def scope(protocol: str) -> bytes:
    """Stands for a protocol's name, so that an export can show a withheld row to be another's."""
    return hashlib.sha256(protocol.encode()).digest()


def link(previous: bytes, scope: bytes, row_hash: bytes) -> bytes:
    """The chain's head once a row has joined it."""
    return hashlib.sha256(previous + scope + row_hash).digest()


@dataclass(frozen=True)
class Receipt:
    length: int
    head: bytes

    def __str__(self) -> str:
        return f"{self.length}:{self.head.hex()}"

    @classmethod
    def parse(cls, text: str) -> Receipt:
        match = re.fullmatch(r"([0-9]{1,18}):([0-9a-fA-F]{64})", "".join(text.split()))
        if match is None:
            raise BadInput(
                f"{text!r} is not a receipt. One has the form N:HASH, with all 64 hex digits, "
                "as `ledger freeze` and `ledger receipt` print it."
            )
        return cls(int(match[1]), bytes.fromhex(match[2]))
