"""A stage's verdict as every interface shows it: `ledger gate`, Python, the TUI, the audit."""

from __future__ import annotations

from itertools import islice

from ledger.canonical import Json
from ledger.protocol import cells as plan
from ledger.state import caveats, context
from ledger.state.judging import CellsOf, evaluate
from ledger.state.outline import FrozenStage, Outline
from ledger.state.standing import shown_verdict, standing

_MISSING_NAMED = 20


def verdict_report(outline: Outline, stage: FrozenStage, cells_of: CellsOf) -> Json:
    """The stored verdict; until there is one, provisional values that never say `passed`."""
    neighbours = caveats.of_neighbours(outline, stage)
    if stage.verdict is None:
        findings = _so_far(stage, cells_of)
    else:
        stored = stage.verdict.body
        kept = ("outcome", "counts", "gates", "values", "caveats", "time")
        findings = {key: stored[key] for key in kept} | {"id": stage.verdict.id, "missing": []}
        # A bundle holds no rows of unrelated protocols, only what the verdict said of them.
        present = {other["stage"] for other in neighbours}
        neighbours += [other for other in stored["neighbours"] if other["stage"] not in present]
    protocol = stage.header
    versions = {version.seq for version in [*stage.earlier_versions, stage]}
    return findings | {
        "protocol": stage.protocol.name,
        "stage": stage.spec.name,
        "role": stage.spec.role,
        "question": protocol.get("question", ""),
        "verdict": shown_verdict(stage),
        "reason": standing(stage).reason,
        "provisional": stage.verdict is None,
        "blind": stage.hidden,
        "preregistered": not stage.imported,
        "cells": plan.count(stage.spec),
        "selections": {name: row.body | {"id": row.id} for name, row in stage.selections.items()},
        "limits": protocol.get("limits", []),
        "caveats": [
            *caveats.of_history(stage),
            *findings["caveats"],
            *context.of_context(outline, stage, cells_of),
            *caveats.neighbour_lines(neighbours),
        ],
        "follows": [
            {
                "stage": earlier.name,
                "verdict": shown_verdict(earlier),
                "outcome": earlier.outcome,
            }
            for ancestor in outline.ancestors(protocol.get("follows"))
            for earlier in ancestor.shown_stages
        ],
        "notes": [
            {"text": note.body["text"], "time": note.body["time"]}
            for note in stage.protocol.events
            if note.kind == "note" and (note.stage is None or note.stage in versions)
        ],
    }


def _so_far(stage: FrozenStage, cells_of: CellsOf) -> Json:
    cells = cells_of(stage)
    if cells.yielded and not stage.hidden:
        judged = evaluate(stage, cells_of)
        judged["gates"] = list(map(_undecided, judged["gates"]))
    else:
        gates = [_unevaluated(name, expression) for name, expression in stage.spec.gates]
        judged = {"gates": gates, "values": []}
    missing = (cell for cell in cells.cells if cell.metrics is None)
    return judged | {
        "id": None,
        "time": None,
        "outcome": None,
        "counts": cells.counts(),
        "caveats": caveats.of_cells(cells, stage.hidden),
        "missing": [
            {
                "id": cell.id,
                "state": cell.state,
                "levels": {key: cell.params[key] for key in stage.spec.axes if key in cell.params},
            }
            for cell in islice(missing, _MISSING_NAMED)
        ],
    }


def _undecided(result: Json) -> Json:
    """A gate, clause or point with no `passed` left in it, at any depth."""
    parts = {
        key: list(map(_undecided, result[key])) for key in ("clauses", "points") if key in result
    }
    return result | parts | {"passed": None}


def _unevaluated(name: str, expression: str) -> Json:
    unknown = dict.fromkeys(["passed", "reason", "value", "operator", "threshold", "margin"])
    nothing: Json = {"clauses": [], "breaking": [], "breaking_count": 0}
    return {"name": name, "expression": expression} | unknown | nothing
