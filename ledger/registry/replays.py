"""When a cell may be replayed, and the rows that a replay leaves. None of them is a record."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from typing import NoReturn

from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.provenance.objects import Objects
from ledger.registry.refusal import Refusal, WayOn
from ledger.registry.registry import Registry, Transaction
from ledger.state import agreement
from ledger.state.outline import FrozenStage, Outline
from ledger.store.chain import Entry, can_be_resumed
from ledger.wording import short


@dataclass(frozen=True)
class RecordedCell:
    stage: FrozenStage
    rows: list[Entry]
    """The cell's own row, then its attempts and its record, if it has one."""
    outline: Outline
    objects: Objects
    bundle: str | None = None
    """The receipt of the bundle that it comes from."""

    @property
    def cell(self) -> Entry:
        return self.rows[0]

    @property
    def record(self) -> Entry | None:
        return next((row for row in self.rows if row.kind == "record"), None)

    @property
    def attempts(self) -> list[Json]:
        return [row.body for row in self.rows if row.kind == "attempt"]

    @property
    def last_attempt(self) -> Json:
        """With its environment inline."""
        last = self.attempts[-1]
        environment = self.outline.body_of(self.stage.protocol.name, last["environment"])
        return last | {"environment": environment}


def require_record(registry: Registry, subject: RecordedCell) -> None:
    stage, cell = subject.stage, f"cell {short(subject.cell.id)} of {subject.stage.name}"
    if stage.imported:
        raise BadInput(f"The {cell} was imported, so there is no frozen code to replay it from.")
    name = shlex.quote(stage.name)
    if stage.hidden:
        why = f"{stage.name} is blind, and a replay would show what it still hides."
        way_on = ("Finish the stage first", f"ledger worker {name}")
    elif subject.record is None:
        why = f"{cell} has no record, so a replay would be a peek at its result."
        way_on = ("Choose a cell that has one", f"ledger cells {name} --state ok")
    else:
        return
    if subject.bundle:
        way_on = ("Ask for a bundle of the finished stage", f"ledger export {name} DIR")
    refuse(registry, subject, why, [], way_on)


def refuse(
    registry: Registry, subject: RecordedCell, why: str, differences: list[str], way_on: WayOn
) -> NoReturn:
    with registry.writing():
        protocol = subject.stage.protocol.name
        raise Refusal(protocol, "replay", why, differences, [way_on], cell=subject.cell.id)


def begin(transaction: Transaction, subject: RecordedCell, from_stored_source: bool) -> Entry:
    stage, about = subject.stage, _place_in(transaction, subject)
    assert subject.record is not None
    origin = f", from the bundle at {subject.bundle[:20]}" if subject.bundle else ""
    begun = transaction.event(
        "replay",
        about,
        cell=subject.cell.id,
        of_record=subject.record.id,
        stage_name=stage.spec.name,
        runner=stage.spec.runner,
        params=subject.cell.body["params"],
        tree=stage.revision["tree"],
        from_stored_source=from_stored_source,
        bundle=subject.bundle,
        opens=stage.spec.opens,
        summary=f"cell {short(subject.cell.id)} begun{origin}",
    )
    for name in stage.spec.opens:
        sha256 = stage.inputs[name]["sha256"]
        transaction.event("opening", about, input=name, sha256=sha256, replay=begun.id)
    return begun


def end(transaction: Transaction, subject: RecordedCell, begun: Entry, attempt: Json) -> Entry:
    assert subject.record is not None
    record, original = subject.record.body, subject.last_attempt
    result = attempt.pop("record", {"state": attempt["outcome"]})
    compared = []
    if "metrics" in result:
        declared = subject.stage.spec.metrics
        compared = agreement.of_metrics(record["metrics"], result["metrics"], declared)
    replayed = {
        "recorded_state": record["state"],
        "state": result["state"],
        "metrics": compared,
        "files": agreement.of_files(original, attempt),
        "circumstances": agreement.of_circumstances(original, attempt),
        "record_may_have_resumed": any(map(can_be_resumed, subject.attempts)),
    }
    identical = result["state"] == record["state"] and all(
        each["identical"] for each in compared if each["declared"]
    )
    attempt["environment"] = transaction.once(subject.stage.protocol.name, attempt["environment"])
    summary = agreement.summary(record["state"], result["state"], compared)
    return transaction.event(
        "replay",
        _place_in(transaction, subject),
        **attempt,
        run=begun.id,
        cell=subject.cell.id,
        identical=identical,
        replayed=replayed,
        summary=f"cell {short(subject.cell.id)}: {summary}",
    )


def _place_in(transaction: Transaction, subject: RecordedCell) -> FrozenStage | str:
    """The stage, if this ledger has it, so that its verdict shows the replay; else the name."""
    return transaction.outline.stage_with_id(subject.stage.id) or subject.stage.protocol.name
