"""Whether a stage may run, must wait, never will, or is over."""

from __future__ import annotations

from functools import partial
from typing import Any

from ledger import gates
from ledger.canonical import Json
from ledger.protocol import cells
from ledger.state.outline import FrozenStage, Standing


def standing(stage: FrozenStage) -> Standing:
    known = stage.protocol.standings
    if stage.seq not in known:
        known[stage.seq] = _work_out(stage)
    return known[stage.seq]


def shown_verdict(stage: FrozenStage) -> str:
    """pass, fail, complete, incomplete, blocked, abandoned or superseded."""
    state = standing(stage).state
    return "incomplete" if state in ("open", "waiting") else state


def _work_out(stage: FrozenStage) -> Standing:
    if stage.superseded:
        return Standing("superseded")
    if stage.verdict is not None:
        return Standing(stage.verdict.body["verdict"])
    if stage.closed is not None:
        return Standing("abandoned", stage.closed.body["reason"])
    if stage.imported:  # never open, so that nothing claims its cells
        return Standing("waiting", f"{stage.imported['file']} lacks results")

    spec = stage.spec
    must_pass = [*spec.after, *spec.selects_from]
    awaited = []
    for name in dict.fromkeys([*must_pass, *spec.reads]):
        before = stage.protocol.stages[name]
        state = standing(before).state
        if state in ("blocked", "abandoned"):
            return Standing("blocked", f"{name} is {state}")
        if state == "fail" and name in must_pass:
            return Standing("blocked", f"{name} failed")
        if before.verdict is None:
            awaited.append(name)
    for reference in spec.needed_selections:
        if _selected_nothing(stage, reference):
            return Standing("blocked", f"{reference}: nothing selected")
    if awaited:
        return Standing("waiting", f"after {', '.join(awaited)}")
    return Standing("open")


def _selected_nothing(stage: FrozenStage, reference: str) -> bool:
    source, _, name = reference.partition(".")
    selection = stage.protocol.stages[source].selections.get(name)
    if selection is None or stage.start is not None:
        return False
    if not selection.body["per"]:
        return all(group["source"] == "none" for group in selection.body["groups"])

    def look_up(params: Json, used: str) -> Any:
        return gates.chosen_for(selection.body, params) if used == reference else None

    try:
        for params in cells.expand(stage.spec):
            cells.fill(params, partial(look_up, params))
    except LookupError:  # a cell's group selected nothing, or had no candidates at all
        return True
    return False
