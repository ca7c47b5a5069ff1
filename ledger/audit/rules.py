"""Replays a chain from its first row, and stops at the first that the registry would not write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby, islice

from ledger.audit import amending, recomputing
from ledger.audit.recomputing import Broken, blaming, require
from ledger.audit.stored import STAND_IN, Stored, decoded
from ledger.audit.work import RECORD_DUE, Work
from ledger.canonical import Json
from ledger.errors import VerificationFailed
from ledger.state import judging
from ledger.state.outline import FrozenStage, Outline
from ledger.store.chain import BULK_KINDS, Entry

MAY_STAND_IN = ("attempt", "record", "late")
_OF_A_STAGE = (*BULK_KINDS, "start", "retry", "late", "selection", "verdict")
_UNNAMED = ("revision", "environment")  # their hashes must not depend on whose they are
_RUNS = {"cell": "cells"} | {
    mark + kind: "results" for kind in ("attempt", "record") for mark in ("", STAND_IN)
}
"""The kinds that come by the thousand, and are checked a run at a time."""


class Rules:
    def __init__(self, *, whole: bool) -> None:
        """`whole` says that the rows are those of a whole ledger, not of one lineage."""
        self.outline = Outline()
        self.outline_rows: list[Entry] = []
        self.stages: dict[int, Work] = {}
        self.stand_ins: defaultdict[int | None, set[int]] = defaultdict(set)
        """By stage, the places of the rows whose bodies a bundle withholds."""
        self._whole = whole
        self._attempt: Entry | None = None  # one whose record must come next
        self._unseeded: FrozenStage | None = None
        self._selections: dict[int, list[Json]] = {}
        self._checks: dict[str, Callable[[Work, Entry], None]] = {
            "seeds": self._check_seeds,
            "start": self._check_start,
            "claim": Work.check_claim,
            "end": Work.check_end,
            "retry": Work.check_retry,
            "selection": self._check_selection,
            "verdict": self._check_verdict,
        }

    def cells(self, stage: FrozenStage) -> Work:
        return self.stages[stage.seq]

    def add(self, page: list[Stored]) -> list[Entry]:
        """Check and take in the next rows. Returns those that are shown, but for cells."""
        shown = [row for row in page if row[1] is not None]
        entries = decoded([row for row in shown if row[1] != "cell"])
        if not self._whole:
            for entry in [entry for entry in entries if entry.kind[:1] == STAND_IN]:
                with blaming(entry):
                    entry.kind = entry.kind[1:]
                    require(entry.kind in MAY_STAND_IN, "may not be withheld")
                    self.stand_ins[entry.stage].add(entry.seq)
        pending = iter(entries)
        for (kind, _), alike in groupby(shown, lambda row: (_RUNS.get(row[1]), row[3])):
            rows = list(alike)
            if kind == "cells":
                with blaming(first := decoded(rows[:1])[0]):
                    self._require_due(first)
                    self._work(first).add_cells(rows)
            elif kind == "results":
                results = list(islice(pending, len(rows)))
                with blaming(results[0]):
                    self._require_due(results[0])
                    self._attempt = self._work(results[0]).add_results(results, self._attempt)
            else:
                for entry in islice(pending, len(rows)):
                    with blaming(entry):
                        self._add(entry)
        return entries

    def finish(self) -> None:
        """What a transaction begins, it ends; so the chain may not stop just anywhere."""
        if self._attempt is not None:
            raise VerificationFailed(f"The attempt in row {self._attempt.seq} lacks its record.")
        for work in self.stages.values():
            stage = work.stage
            if not (stage.imported or stage.superseded or stage in stage.protocol.stages.values()):
                lacking = "the row that freezes its protocol"
            elif work.awaits_cells or 0 < len(work.cells) < work.planned:
                lacking = "cells that it plans"
            elif work.awaits_verdict:
                lacking = "its verdict, though it is complete"
            else:
                continue
            raise VerificationFailed(f"{stage.name} lacks {lacking}: rows were dropped.")

    def _require_due(self, entry: Entry) -> None:
        if self._attempt is not None:
            require((entry.kind, entry.stage) == ("record", self._attempt.stage), RECORD_DUE)
        if self._unseeded is not None:
            require(
                entry.kind == "seeds", f"stands where the seeds of {self._unseeded.name} belong"
            )

    def _work(self, entry: Entry) -> Work:
        work = self.stages.get(entry.stage or 0)
        if work is None or work.stage.protocol.name != entry.protocol:
            raise Broken("is filed under a stage that its protocol does not have")
        return work

    def _add(self, entry: Entry) -> None:
        require(entry.kind == entry.body["kind"], "is filed under another kind than its own")
        self._require_due(entry)
        if entry.stage is None:
            self._add_to_protocol(entry)
        else:
            self._add_to_stage(self._work(entry), entry)
        if entry.kind not in BULK_KINDS:
            self.outline_rows.append(entry)

    def _add_to_stage(self, work: Work, entry: Entry) -> None:
        require(entry.body["stage"] == work.stage.id, "is filed under another stage than its own")
        require(entry.cell is None, "is filed under a cell")
        require(entry.kind not in ("stage", "protocol", "close"), "is filed under a stage")
        require(len(work.cells) in (0, work.planned), "stands where a planned cell belongs")
        if check := self._checks.get(entry.kind):
            check(work, entry)
        if entry.kind not in BULK_KINDS:
            self.outline.add(entry)
        work.add([entry.in_stage])

    def _add_to_protocol(self, entry: Entry) -> None:
        kind, body, outline = entry.kind, entry.body, self.outline
        require(kind not in _OF_A_STAGE and entry.cell is None, "is filed under no stage")
        if kind not in _UNNAMED:
            require(body.get("protocol") == entry.protocol, "is not filed where its body says")
        if kind == "protocol":
            amending.check_freeze(outline, self.stages, entry)
        elif kind == "close":
            stages = {stage.id: stage for stage in outline.protocols[entry.protocol].shown_stages}
            for stage in (stages[id] for id in body["stages"]):
                over = stage.finished or self.cells(stage).awaits_verdict
                require(not over, f"abandons {stage.name}, which was complete or over")
        outline.add(entry)
        if kind == "stage":
            stage = outline.by_seq[entry.seq]
            recomputing.check_size(stage)
            self.stages[entry.seq] = Work(stage, self.stand_ins[entry.seq])
            self._unseeded = stage
            require(stage.imported or stage.revision, "names a revision that its protocol lacks")

    def _check_seeds(self, work: Work, entry: Entry) -> None:
        require(entry.seq == work.stage.seq + 1, "does not come straight after its stage")
        recomputing.check_seeds(work.stage, entry.body)
        self._unseeded = None

    def _check_start(self, work: Work, entry: Entry) -> None:
        require(work.stage.start is None, f"starts {work.stage.name} a second time")
        work.require_open()

    def _check_selection(self, work: Work, entry: Entry) -> None:
        work.require_complete()
        if work.stage.seq not in self._selections:
            self._selections[work.stage.seq] = judging.selection_bodies(work.stage, self.cells)
        due = self._selections[work.stage.seq]
        require(due, "is not a selection that its stage plans")
        recomputing.check_selection(entry.body, due.pop(0))

    def _check_verdict(self, work: Work, entry: Entry) -> None:
        work.require_complete()
        stage = work.stage
        require(stage.selections.keys() == stage.spec.select.keys(), "comes before a selection")
        recomputing.check_verdict(self.outline, stage, self.cells, entry.body, self._whole)
