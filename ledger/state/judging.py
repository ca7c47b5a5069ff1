"""A stage's selections and verdict, as the registry stores them and `verify` recomputes them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ledger import gates
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.gates.table import Table
from ledger.protocol.planned import rules
from ledger.state.cells import StageCells
from ledger.state.outline import FrozenStage

NOTHING_SELECTED = "nothing selected"

CellsOf = Callable[[FrozenStage], StageCells]


def evaluate(stage: FrozenStage, cells_of: CellsOf) -> Json:
    """The gates' results and the descriptive values, on whatever records there are."""
    return gates.judge(*operands(stage, cells_of))


def selection_bodies(stage: FrozenStage, cells_of: CellsOf) -> list[Json]:
    if not stage.spec.select:
        return []
    chosen = gates.select(*operands(stage, cells_of))
    return [
        {"kind": "selection", "stage": stage.id, "name": name, **chosen[name]}
        for name in sorted(chosen)
    ]


def verdict_body(stage: FrozenStage, cells_of: CellsOf) -> Json:
    """All of a verdict that follows from the records. The stage's selections must exist."""
    judged = evaluate(stage, cells_of)
    if not judged["gates"]:
        verdict = "complete"
    else:
        verdict = "pass" if all(gate["passed"] for gate in judged["gates"]) else "fail"
    outcome = stage.spec.outcomes.get(verdict)
    if verdict != "fail" and any(
        all(group["source"] == "none" for group in selection.body["groups"])
        for selection in stage.selections.values()
    ):
        outcome = NOTHING_SELECTED
    return {
        "kind": "verdict",
        "stage": stage.id,
        "verdict": verdict,
        "outcome": outcome,
        "counts": cells_of(stage).counts(),
        "selections": {name: selection.id for name, selection in stage.selections.items()},
        **judged,
    }


def operands(stage: FrozenStage, cells_of: CellsOf) -> tuple[gates.Rules, dict[str, Table]]:
    """The stage's expressions, and the tables that they read."""
    if stage.entry.body["language"] != gates.LANGUAGE_VERSION:
        raise BadInput(
            f"{stage.name} is written in version {stage.entry.body['language']} of the gate "
            f"language, and this program knows {gates.LANGUAGE_VERSION}. Upgrade prereg-ledger."
        )
    read = [stage, *map(stage.source, stage.spec.reads)]
    tables = {each.planned_name: cells_of(each).table() for each in read}
    return replace(rules(stage.spec), stage=stage.planned_name), tables
