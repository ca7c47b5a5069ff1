"""Caveats that lie outside a stage's own rows: tries, the stages it rests on, its siblings."""

from __future__ import annotations

from collections.abc import Iterator

from ledger import canonical
from ledger.canonical import Json
from ledger.protocol.model import references
from ledger.state import caveats, reuse
from ledger.state.judging import CellsOf
from ledger.state.outline import FrozenStage, Outline
from ledger.state.standing import shown_verdict
from ledger.wording import counted, listed, short

OF_THE_PROTOCOL = ("dropped", "refused", "shared", "siblings")
"""The kinds of caveat that tell nothing of one stage in particular."""


def of_context(outline: Outline, stage: FrozenStage, cells_of: CellsOf) -> list[Json]:
    if stage.imported:
        return []
    found = [
        *(("tried", text) for text in tries(outline, stage, cells_of)),
        *(("seeds", text) for text in _seeds_used_since(outline, stage)),
        *(("equal", text) for text in _equal_cells(stage, cells_of)),
        *(("upstream", text) for text in _upstream(stage)),
        *(("siblings", text) for text in _siblings(outline, stage)),
    ]
    return [{"kind": kind, "text": text} for kind, text in found]


def tries(outline: Outline, stage: FrozenStage, cells_of: CellsOf) -> Iterator[str]:
    """Those that could tell a confirmation's results beforehand, under any protocol's name."""
    spec, verdict = stage.spec, stage.verdict
    if spec.role != "confirmation" and not spec.blind:
        return
    earlier = [
        row
        for row in outline.tries
        if (verdict is None or row.seq < verdict.seq)
        and (row.protocol == stage.protocol.name or reuse.same_runner(row.body["runner"], spec))
    ]
    if not earlier:
        return
    seeds, found = reuse.guarded_seeds(spec), {}
    if seeds:
        found["ran on its seeds"] = [
            row
            for row in earlier
            if any(key in (got := row.body["params"]) and got[key] in seeds[key] for key in seeds)
        ]
    else:
        planned = [cell.params for cell in cells_of(stage).cells]
        found["ran one of its own cells"] = [r for r in earlier if r.body["params"] in planned]
    if spec.holdout is not None:  # it is no input, so a try cannot be kept from it
        own = (stage.protocol.name, spec.name)
        found["could read its holdout"] = [
            row for row in earlier if (row.protocol, row.body["stage_name"]) == own
        ]
    for what, rows in found.items():
        if rows:
            ids = listed([short(row.id) for row in rows], 3)
            yield f"{counted(len(rows), 'try', 'tries')} {what} before its verdict: {ids}"


def _seeds_used_since(outline: Outline, stage: FrozenStage) -> Iterator[str]:
    """By stages of its lineage that its freeze could not know of, and that are no neighbours."""
    if stage.spec.role != "confirmation":
        return
    lineage, verdict = outline.lineage(stage.protocol.name), stage.verdict
    told = {stage.name, *(use["stage"] for use in stage.entry.body["reused"])}
    if others := [
        f"{other.name} ({shown_verdict(other)})"
        for protocol in lineage
        for other in protocol.stages.values()
        if other.start and other.name not in told
        if verdict is None or other.start.seq < verdict.seq
        if not reuse.same_runner(other.spec.runner, stage.spec)
        and reuse.shared_seeds(stage.spec, other.spec)
    ]:
        yield f"Its seeds were also used, since its freeze, by {listed(others, 8)}"


def _equal_cells(stage: FrozenStage, cells_of: CellsOf) -> Iterator[str]:
    """A freeze cannot know that a selection will choose a level that the grid has already."""
    if any(references([stage.spec.grid, stage.spec.seeds])):
        cells = cells_of(stage).cells
        if repeats := len(cells) - len({canonical.dumps(cell.params) for cell in cells}):
            yield (
                f"A selection made {counted(repeats, 'cell')} equal to another: "
                "a gate that pools them counts that setting twice"
            )


def _upstream(stage: FrozenStage) -> Iterator[str]:
    needed = {stage.spec.name}
    for other in reversed(stage.protocol.stages.values()):
        if other.spec.name not in needed:
            continue
        needed.update(other.spec.after, other.spec.reads, other.spec.selects_from)
        if other is not stage and other.verdict is not None:
            found = [*caveats.of_history(other), *other.verdict.body["caveats"]]
            if kinds := {each["kind"] for each in found}.difference(OF_THE_PROTOCOL):
                yield (
                    f"Rests on {other.name}, which has caveats of its own "
                    f"({', '.join(sorted(kinds))}): see `ledger gate {other.name}`"
                )


def _siblings(outline: Outline, stage: FrozenStage) -> Iterator[str]:
    """Other tries at the same question, which are neither its ancestors nor its descendants."""
    own = stage.protocol
    line = outline.ancestors(own.name)
    if len(line) > 1 and (
        others := [
            f"{other.name} ({shown_verdict(other)})"
            for protocol in outline.lineage(own.name)
            if protocol not in line and own not in outline.ancestors(protocol.name)
            for other in protocol.stages.values()
        ]
    ):
        yield f"Other follow-ups of {line[-1].name}: {listed(others, 8)}"
