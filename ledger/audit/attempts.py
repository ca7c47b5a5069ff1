"""What one pass over the attempts and claims tells of each stage: cost, curves and mishaps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from ledger import wording
from ledger.canonical import Json
from ledger.store.chain import GIVES_A_RECORD, Entry


class Attempts:
    def __init__(self) -> None:
        self.outcomes = Counter[str]()
        self.devices = Counter[str]()
        self.seconds = 0.0
        self.seconds_without_record = 0.0
        self.peak_memory = 0
        self.last_end: float | None = None
        self.curves: dict[int, list[str]] = {}
        """By cell, the claim of each attempt that left a curve."""
        self.bad_ends: list[str] = []

    def add(self, cell: int, attempt: Json) -> None:
        seconds = attempt["wall_seconds"]
        self.outcomes[attempt["outcome"]] += 1
        self.devices[attempt["device"]] += 1
        self.seconds += seconds
        if attempt["outcome"] not in GIVES_A_RECORD:
            self.seconds_without_record += seconds
        self.peak_memory = max(self.peak_memory, attempt.get("peak_memory") or 0)
        if started := attempt.get("started"):
            self.last_end = max(self.last_end or 0, started + seconds)
        if "curve" in attempt:
            self.curves.setdefault(cell, []).append(attempt["claim"])


class AttemptsByStage(defaultdict[int | None, Attempts]):
    def __init__(self, rows: Iterable[Entry] = ()) -> None:
        super().__init__(Attempts)
        self.add(rows)

    def add(self, rows: Iterable[Entry]) -> None:
        for entry in rows:
            if entry.kind == "attempt" and entry.cell is not None:
                self[entry.stage].add(entry.cell, entry.body)
            elif entry.kind == "end" and (what := _bad_end(entry.body)):
                claim = wording.short(entry.body["claim"])
                self[entry.stage].bad_ends.append(f"Claim {claim} {what}")


def _bad_end(end: Json) -> str:
    if end.get("given_up"):
        return f"was declared dead by hand: {end['given_up']}"
    if end.get("damaged"):
        return "left a damaged spool"
    return "" if end["closed"] else "died before it closed"
