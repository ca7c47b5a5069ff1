"""Whatever could have bent a verdict, in a line each. A clean stage has none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ledger import wording
from ledger.canonical import Json
from ledger.state import reuse
from ledger.state.cells import CellState, StageCells
from ledger.state.outline import FrozenStage, Outline
from ledger.state.standing import shown_verdict
from ledger.wording import counted, listed

_NAMED = 3  # cells named in a line; `ledger cells` shows them all


def _caveat(kind: str, text: str) -> Json:
    return {"kind": kind, "text": text}


def of_cells(cells: StageCells, hidden: bool) -> list[Json]:
    """What happened to the stage's own cells. Fixed once it has a verdict."""
    stage = cells.stage

    def label(cell: CellState) -> str:
        return wording.levels(cell.params, stage.spec.axes) or wording.short(cell.id)

    def history(cell: CellState) -> str:
        setbacks = [_setback(attempt, hidden) for attempt in cell.setbacks]
        return f"{label(cell)} ({listed(setbacks, _NAMED, '; ')})"

    def line(kind: str, what: str, found: Sequence[CellState]) -> Iterator[Json]:
        if found:
            names = listed(found, _NAMED, "; ", history if kind == "repeated" else label)
            yield _caveat(kind, f"{counted(len(found), 'cell')} {what}: {names}")

    marked = [
        cell
        for cell in cells.cells
        if cell.setbacks or cell.unaccounted or cell.state in ("timeout", "failed")
    ]
    split = {group for group, devices in cells.group_devices.items() if len(devices) > 1}
    return [
        *line("repeated", "had attempts that gave no record", [c for c in marked if c.setbacks]),
        *line("timeout", "hit the wall cap", [c for c in marked if c.state == "timeout"]),
        *line("failed", "failed, with no record", [c for c in marked if c.state == "failed"]),
        *line(
            "unaccounted",
            "went unaccounted in a claim, and may have run unseen",
            [cell for cell in marked if cell.unaccounted],
        ),
        *line(
            "split",
            "belong to a group that was split over devices",
            [cell for cell in cells.cells if cell.group in split] if split else [],
        ),
    ]


def _setback(attempt: Json, hidden: bool) -> str:
    progress = attempt.get("progress")
    if progress is None or hidden:
        return str(attempt["outcome"])
    return f"{attempt['outcome']} {wording.progress(progress)}"


def of_history(stage: FrozenStage) -> list[Json]:
    """How the stage came to be, and what was done to it. This can grow after the verdict."""
    return [_caveat(kind, text) for kind, text in _history(stage)]


def _history(stage: FrozenStage) -> Iterator[tuple[str, str]]:
    body = stage.entry.body
    if stage.imported:
        yield "imported", f"NOT PREREGISTERED: the results come from {stage.imported['file']}"
        yield from (("imported", remark) for remark in stage.imported["remarks"])
    if twins := [other for other in stage.protocol.shown_stages if _are_twins(stage, other)]:
        verdicts = [_with_verdict(it.spec.name, shown_verdict(it), it.imported) for it in twins]
        yield "imported", f"Other results for {stage.planned_name}: {listed(verdicts, 8)}"
    for later in [*stage.earlier_versions, stage][1:]:
        former = later.earlier_versions[-1]
        replaced = wording.short(former.id)
        if former.start and former.spec.opens:
            replaced += f", which had opened {listed(former.spec.opens)},"
        changes = listed(later.entry.body["changes"], _NAMED, "; ")
        yield "superseded", f"Superseded version {replaced} before it yielded a metric: {changes}"
    if body["seen"]:
        seen = [
            f"{name} ({each['records']:,} of {counted(each['cells'], 'record')}"
            + (f", {each['verdict']})" if each["verdict"] else ")")
            for name, each in body["seen"].items()
        ]
        yield "amended", f"Frozen after results could be seen: {', '.join(seen)}"
    if dropped := {other.spec.name for other in stage.protocol.all_stages if other.dropped}:
        yield "dropped", f"Dropped from the protocol before any metric: {listed(sorted(dropped))}"
    if body["reused"]:
        uses = "; ".join(map(reuse.describe, body["reused"]))
        yield "reuse", f"Reuse ({stage.spec.reuse}): {uses}"
    for event in stage.events:
        if event.kind == "retry":
            for key, what in (("cells", "requeued by hand"), ("moved", "freed from their device")):
                if event.body[key]:
                    cells = counted(len(event.body[key]), "cell")
                    yield "retry", f"{cells} {what}: {event.body['reason']}"
    if late := sum(len(event.body["events"]) for event in stage.events if event.kind == "late"):
        yield "late", f"{counted(late, 'event')} came too late, or twice, and gave no record"
    yield from _replays(stage)
    if refusals := sum(event.kind == "refusal" for event in stage.protocol.events):
        history = f"ledger history {stage.protocol.name}"
        yield (
            "refused",
            f"{counted(refusals, 'request')} refused for this protocol: see `{history}`",
        )


def _replays(stage: FrozenStage) -> Iterator[tuple[str, str]]:
    rows = [event for event in stage.events if event.kind == "replay"]
    ends = {row.body["run"]: row for row in rows if "run" in row.body}
    begun = [ends.get(row.id, row) for row in rows if "run" not in row.body]
    if doubtful := [wording.short(row.id) for row in begun if not row.body.get("identical")]:
        share = f"{len(doubtful):,} of {counted(len(begun), 'replay')}"
        yield "replay", f"{share} differed from the record, or gave no result: {listed(doubtful)}"


def _with_verdict(name: str, verdict: str, imported: object) -> str:
    return f"{name} ({verdict}{', NOT PREREGISTERED' if imported else ''})"


def _are_twins(stage: FrozenStage, other: FrozenStage) -> bool:
    """Two sets of results for one stage of a file, at least one of them imported."""
    return (
        other is not stage
        and other.protocol is stage.protocol
        and other.planned_name == stage.planned_name
        and bool(stage.imported or other.imported)
    )


def of_neighbours(outline: Outline, stage: FrozenStage) -> list[Json]:
    """The ledger's other stages that have run the same runner, or on the same holdout."""
    found: list[Json] = []
    for other in outline.by_seq.values():
        same_stage = other.protocol is stage.protocol and other.planned_name == stage.planned_name
        if same_stage or not (other.start or other.imported):
            continue
        shared = []
        if reuse.same_runner(other.spec.runner, stage.spec):
            shared.append("runner")
            if reuse.shared_seeds(stage.spec, other.spec):
                shared.append("seeds")
        if reuse.shared_holdouts(stage.spec, stage.inputs, other.spec, other.inputs):
            shared.append("holdout")
        if shared:
            found.append({"stage": other.name, "shares": shared, "state": shown_verdict(other)})
            if other.imported:
                found[-1]["imported"] = True
    return found


def neighbour_lines(neighbours: list[Json]) -> list[Json]:
    alike: dict[str, list[str]] = {}
    for other in neighbours:
        shared = " and ".join(other["shares"])
        name = _with_verdict(other["stage"], other["state"], other.get("imported"))
        alike.setdefault(shared, []).append(name)
    return [
        _caveat("shared", f"Shares its {shared} with {listed(names, 8)}")
        for shared, names in alike.items()
    ]
