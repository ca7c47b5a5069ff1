"""`ledger check`: all that a freeze would find and do. It needs no ledger, and writes to none."""

from __future__ import annotations

import re
import shlex
import statistics
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from ledger import wording
from ledger.api.drafting import runner_check
from ledger.canonical import Json
from ledger.gates import describe
from ledger.protocol import cells, planned
from ledger.protocol.model import Stage
from ledger.provenance.hashes import HashCache
from ledger.provenance.objects import Objects
from ledger.registry import amendments
from ledger.registry.draft import Draft, Materials
from ledger.registry.refusal import Refusal
from ledger.registry.registry import Registry
from ledger.starting import oversights, power
from ledger.store.chain import Entry
from ledger.store.layout import Layout

_LEVELS_NAMED = 8


def check(
    layout: Layout, file: Path, python: str | None, assumed: power.Assumptions | None = None
) -> Json:
    registry = Registry(layout) if layout.database.exists() else None
    with tempfile.TemporaryDirectory(prefix="ledger-check-") as folder:
        spare = Layout(Path(folder))
        materials = Materials(file, layout, Objects(spare.objects), HashCache(layout.hash_cache))
        draft = Draft.read(materials, runner_check(registry, spare, python))
        remarks, refusal = [*oversights.of_protocol(draft.protocol), *draft.remarks()], None
        # The rules also hold among a file's own stages, so without a ledger ask an empty one.
        with closing(registry or Registry.create(spare)) as asked, asked.reading() as reader:
            events = reader.outline.events(draft.protocol.name)
            try:
                remarks += amendments.review(reader, draft).remarks
            except Refusal as would_be:
                refusal = would_be.body
    return {
        "protocol": draft.protocol.name,
        "stages": [_stage(stage, events) for stage in draft.protocol.stages.values()],
        "power": assumed and power.estimate(draft.protocol, assumed),
        "remarks": remarks,
        "refusal": refusal,
    }


def _stage(stage: Stage, events: list[Entry]) -> Json:
    return {
        "name": stage.name,
        "role": stage.role,
        "runner": stage.run or " ".join(map(_as_typed, stage.command or ())),
        "after": stage.after,
        "cells": cells.count(stage),
        "params": stage.params,
        "grid": [_levels(block) for block in stage.grid],
        "seeds": _levels(stage.seeds),
        "gates": describe(planned.rules(stage)),
        "cost": _cost(stage, events),
    }


def _as_typed(word: str) -> str:
    """Quoted where splitting the command would need that; a placeholder's braces do not."""
    return word if re.fullmatch(r"[^\s'\"\\]+", word) else shlex.quote(word)


def _levels(pairs: list[list[Any]]) -> Json:
    found = {str(key): cells.levels(setting) for key, setting in pairs}
    return {
        key: {"count": len(levels), "first": list(levels[:_LEVELS_NAMED])}
        for key, levels in found.items()
    }


def _cost(stage: Stage, events: list[Entry]) -> Json | None:
    """From the tries of this stage that ran to the end, on parameters that it still has."""

    def is_like_a_cell(params: Json) -> bool:
        fixed = {k: v for k, v in stage.params.items() if k not in stage.axes and k != "seed"}
        same = cells.fill(fixed, lambda reference: None)
        return all(
            v is None or wording.value(params.get(k), None) == wording.value(v, None)
            for k, v in same.items()
        )

    begun = {
        event.id
        for event in events
        if event.kind == "try"
        and (event.body["stage_name"], event.body["runner"]) == (stage.name, stage.runner)
        and is_like_a_cell(event.body["params"])
    }
    tries = [
        event.body
        for event in events
        if event.kind == "tried" and event.body["run"] in begun and "record" in event.body
    ]
    if not tries:
        return None
    each = statistics.fmean(tried["wall_seconds"] for tried in tries)
    return {
        "tries": len(tries),
        "cell_seconds": each,
        "seconds": each * cells.count(stage),
        "peak_memory": max(tried["peak_memory"] or 0 for tried in tries),
    }
