"""Keeps each stage's verdict report fresh, without judging a large stage over and over."""

from __future__ import annotations

import time
from dataclasses import dataclass

from ledger.canonical import Json
from ledger.state.phrases import records_in
from ledger.tui.feed.link import Links

JUDGED_UNASKED = 100_000  # cells; a larger stage's provisional values take too much memory
_THRIFT = 8  # the pause after judging, in multiples of what that cost


@dataclass
class _Known:
    report: Json
    basis: tuple[object, ...]
    judged_at: int | None = None
    """The number of records when provisional values were last asked for."""
    not_before: float = 0.0


class Reports:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._known: dict[str, _Known] = {}
        self.insisted: set[str] = set()
        """The large stages whose provisional values were asked for."""

    def report(self, stage: Json) -> Json | None:
        known = self._known.get(stage["id"])
        return known.report if known and known.report["verdict"] == stage["verdict"] else None

    def remark(self, stage: Json) -> str:
        """On the age of its provisional values, or why there are none."""
        known = self._known.get(stage["id"])
        if not self._is_judged(stage):
            return "It is large: press p in Gates to work out its values so far."
        if known is None or known.judged_at is None:
            return "Working out its values so far…"
        return f"Values are from {known.judged_at:,} of {stage['cells']:,} cells."

    async def outline(self, stage: Json) -> None:
        """At once: the stored verdict, or else the gates without values."""
        if self.report(stage) is None:
            report = await self._links.quick.ask("watch.gate", stage["id"], False)
            self._known[stage["id"]] = _Known(report, ())

    async def judge(self, stage: Json, events: int) -> bool:
        """Bring a report up to date if that is due. `events` is the length of the history."""
        known = self._known.get(stage["id"])
        basis = records_in(stage), stage["attempts"], events, self._is_judged(stage)
        if known is None or known.basis == basis or time.monotonic() < known.not_before:
            return False
        judged = known.report["provisional"] and self._is_judged(stage)
        link = self._links.slow if judged else self._links.quick
        report, cost = await link.ask("costed", "watch.gate", stage["id"], judged)
        records = records_in(report) if judged else None
        pause = 0 if known.judged_at is None else _THRIFT * cost  # the first cost is mostly reading
        self._known[stage["id"]] = _Known(report, basis, records, time.monotonic() + pause)
        return True

    def _is_judged(self, stage: Json) -> bool:
        return bool(stage["cells"] <= JUDGED_UNASKED or stage["id"] in self.insisted)
