"""One pass over a chain, a ledger's or a bundle's, and what it found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ledger.audit import attestations, files
from ledger.audit.attempts import AttemptsByStage
from ledger.audit.attestations import Anchors
from ledger.audit.files import Vouched
from ledger.audit.recomputing import MALFORMED
from ledger.audit.rules import Rules
from ledger.audit.stored import Chain, Stored
from ledger.canonical import Json
from ledger.errors import VerificationFailed
from ledger.memory import without_collections
from ledger.provenance.objects import Objects
from ledger.state.outline import FrozenStage
from ledger.state.standing import shown_verdict
from ledger.store.chain import Receipt
from ledger.wording import counted

OF_A_LEDGER = "Nothing was changed. If the ledger is damaged, restore it from a backup."
OF_A_BUNDLE = "Do not rely on this bundle until its authors have explained that."


@contextmanager
def distrusting(advice: str) -> Iterator[None]:
    """For work on a stranger's data, where a missing key is a finding, not our bug."""
    try:
        with without_collections():
            yield
    except MALFORMED as error:
        raise VerificationFailed(
            f"A row or a file is malformed ({error!r:.300}).\n{advice}"
        ) from error
    except VerificationFailed as fault:
        fault.args = (f"{fault}\n{advice}",)
        raise


class Auditor:
    def __init__(self, shown: Iterable[str] | None, receipt: Receipt | None) -> None:
        """`shown` are a bundle's protocols, or None for a ledger. `receipt` is the reviewer's."""
        self.chain = Chain(shown, receipt)
        self.rules = Rules(whole=shown is None)
        self.outline = self.rules.outline
        self.attempts = None if shown is None else AttemptsByStage()
        """For a bundle's report, which would otherwise read the chain a second time."""
        self.files_checked = 0
        self.remarks: list[str] = []
        """Whatever could not be checked."""
        self._receipt = receipt

    def add(self, page: list[Stored]) -> Iterator[Vouched]:
        """Check the next rows. Returns the attempts' files that they vouch for."""
        self.chain.follow(page)
        entries = self.rules.add(page)
        if self.attempts is not None:
            self.attempts.add(entries)
        return files.of_attempts(entries)

    def finish(self, objects: Objects) -> dict[str, Vouched]:
        """Check how the chain ends. Returns the objects that it vouches for."""
        self.chain.finish()
        self.rules.finish()
        for work in self.rules.stages.values():
            stage, count = work.stage, len(work.stand_ins)
            if not count:
                continue
            if not stage.hidden:
                raise VerificationFailed(f"Rows of {stage.name} are withheld, but it is not blind.")
            self.remarks.append(
                f"{stage.name} is still blind: {counted(count, 'row')} with its metrics, and its "
                "logs and curves, are withheld. What stands in for those rows cannot be checked."
            )
        return files.of_outline(self.outline, self.rules.outline_rows, objects)

    def findings(self, anchors: Anchors) -> Json:
        stages = self.outline.shown_stages
        attested = attestations.check(self.outline, self.chain, anchors)
        kinds = Counter(entry.kind for entry in self.rules.outline_rows)
        cells = [work.counts() for work in self.rules.stages.values()]
        return {
            "verified": True,
            "receipt": str(self.chain.receipt),
            "checked": {
                "rows": self.chain.length,
                "of_other_protocols": self.chain.of_others,
                "files": self.files_checked,
                "cells": sum(sum(counts.values()) for counts in cells),
                "selections": kinds["selection"],
                "verdicts": kinds["verdict"],
            },
            "stages": [
                {
                    "stage": stage.name,
                    "verdict": shown_verdict(stage),
                    "outcome": stage.outcome,
                    "preregistered": not stage.imported,
                }
                for stage in stages
            ],
            "at_receipt": self._receipt and _at(self._receipt, stages),
            "attestations": [
                each | _at(Receipt.parse(each["receipt"]), stages) for each in attested
            ],
            "remarks": self.remarks,
        }


def _at(receipt: Receipt, stages: list[FrozenStage]) -> Json:
    """How far each of today's stages had come at a receipt."""

    def progress(stage: FrozenStage) -> str:
        if stage.imported:
            return "imported"
        if stage.seq > receipt.length:
            earlier = any(each.seq <= receipt.length for each in stage.earlier_versions)
            return "changed since" if earlier else "not yet frozen"
        if stage.verdict and stage.verdict.seq <= receipt.length:
            return "concluded"
        if stage.start and stage.start.seq <= receipt.length:
            return "started"
        return "frozen, not started"

    return {"receipt": str(receipt), "stages": {stage.name: progress(stage) for stage in stages}}
