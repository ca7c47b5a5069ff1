"""Check what a stage names outside itself: earlier stages, their selections and sealed inputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from ledger.gates.levels import ABSENT, key_of, spelled_levels
from ledger.protocol import cells
from ledger.protocol.faults import Report, Where, offer, quote
from ledger.protocol.model import Protocol, Stage, selection_named
from ledger.protocol.settings import places


def check_links(protocol: Protocol, sound: set[str], report: Report) -> None:
    """`sound` names the stages whose cells are known and within the limits."""
    earlier: dict[str, Stage] = {}
    for stage in protocol.stages.values():
        for index, name in enumerate(stage.after):
            _is_earlier(name, earlier, protocol, ("stages", stage.name, "after", index), report)
        for reference, where in _references(stage).items():
            source = _source(reference, earlier, protocol, where, report)
            if source is not None and sound.issuperset([stage.name, source.name, *source.reads]):
                sources = [source, *(earlier[name] for name in source.reads if name in earlier)]
                _check_lookup(stage, reference, sources, where, report)
        _check_opens(stage, protocol, report)
        earlier[stage.name] = stage


def _is_earlier(
    name: str, earlier: dict[str, Stage], protocol: Protocol, where: Where, report: Report
) -> bool:
    if name in earlier:
        return True
    if name in protocol.stages:
        message = f"stage {quote(name)} does not come before {quote(where[1])}"
        report.add(where, message, "A stage can depend only on the stages above it.")
    elif not report.lost("stages", name):
        report.add(where, f"there is no stage {quote(name)}", offer(name, earlier))
    return False


def _references(stage: Stage) -> dict[str, Where]:
    sections = {
        "params": stage.params,
        "grid": [dict(block) for block in stage.grid],
        "seeds": dict(stage.seeds),
    }
    found: dict[str, Where] = {}
    for where, mapping in places(sections, ("stages", stage.name)):
        if (reference := selection_named(mapping)) is not None:
            found.setdefault(reference, where)
    return found


def _source(
    reference: str, earlier: dict[str, Stage], protocol: Protocol, where: Where, report: Report
) -> Stage | None:
    name, dot, selection = reference.partition(".")
    if name in earlier and selection in earlier[name].select:
        return earlier[name]
    if dot and not _is_earlier(name, earlier, protocol, where, report):
        return None
    if not report.lost("stages", name, "select", selection):
        known = [f"{stage.name}.{key}" for stage in earlier.values() for key in stage.select]
        report.add(
            where,
            f"{quote(reference)} is not a selection of an earlier stage",
            offer(reference, known, "Add it under an earlier stage's `select`."),
        )
    return None


def _check_lookup(
    stage: Stage, reference: str, sources: list[Stage], where: Where, report: Report
) -> None:
    """Each cell that uses a `per` selection must belong to one of its groups."""
    per = sources[0].select[reference.partition(".")[2]]["per"]
    if not per:
        return
    offered = [group for source in sources for group in _groups(source, per)]
    known = {key_of(group) for group in offered}
    open_ended = any(selection_named(level) is not None for group in offered for level in group)
    subject = f"{quote(reference)} is selected per {', '.join(map(quote, per))}"
    for group in _groups(stage, per, using=reference):
        if key_of(group) in known:
            continue
        for axis, level in zip(per, group, strict=True):
            if level is ABSENT:
                message = f"{subject}, but cells here have no {quote(axis)} to look it up by"
                report.add(where, message, f"Add {quote(axis)} to `grid` or `params`.")
                return
            if selection_named(level) is not None:
                message = f"{subject}, but {quote(axis)} is itself selected here"
                report.add(where, message, f"Give {quote(axis)} levels of its own.")
                return
        if not open_ended:
            shown = quote(spelled_levels(dict(zip(per, group, strict=True))))
            message = f"{subject}, but stage {quote(sources[0].name)} has no cell with {shown}"
            report.add(where, message, "Use the same levels in both stages.")
            return


def _groups(stage: Stage, per: list[str], using: str | None = None) -> Iterator[tuple[Any, ...]]:
    """The levels of `per` among the stage's cells, or among those `using` a selection."""
    for block in cells.blocks(stage):
        settings = {key: [value] for key, value in stage.params.items()} | block
        if using is None or {"selected": using} in (found for _, found in places(settings, ())):
            yield from itertools.product(*(settings.get(axis, [ABSENT]) for axis in per))


def _check_opens(stage: Stage, protocol: Protocol, report: Report) -> None:
    sealed = [name for name, declared in protocol.inputs.items() if declared.sealed]
    for index, name in enumerate(stage.opens):
        where = ("stages", stage.name, "opens", index)
        if name in sealed or report.lost("inputs", name):
            continue
        if name in protocol.inputs:
            message = f"the input {quote(name)} is not sealed, so every stage can read it"
            report.add(where, message, "Give it `sealed: true`, or remove it from `opens`.")
        else:
            suggestion = offer(name, sealed, "Declare it under `inputs`, with `sealed: true`.")
            report.add(where, f"there is no sealed input {quote(name)}", suggestion)
