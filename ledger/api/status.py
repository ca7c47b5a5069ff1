"""Where every stage stands. Costs the same whatever the number of cells."""

from __future__ import annotations

import time

from ledger.canonical import Json
from ledger.execution.live import claims_now
from ledger.protocol import cells
from ledger.registry.registry import Registry
from ledger.state.outline import FrozenStage
from ledger.state.rows import blinded
from ledger.state.standing import shown_verdict, standing
from ledger.store.queue import Tally


def open_claims(registry: Registry) -> list[Json]:
    """As `claims_now` gives them, with their stages named and blind progress left out."""
    with registry.reading() as reader:
        spools, stages = reader.open_spools(), reader.outline.by_seq
    found = claims_now(registry.layout, spools)
    for claim in found:
        stage = stages[claim["stage_seq"]]
        claim["stage"] = stage.name
        if claim["running"] and stage.hidden:
            claim["running"] = blinded(claim["running"])
    return found


def status(registry: Registry, name: str | None) -> Json:
    claims = open_claims(registry)
    with registry.reading() as reader:
        outline, receipt = reader.outline, reader.receipt
        stages = outline.shown_stages
        if name is not None:
            named = outline.named(name)
            stages = named if "/" in name else named[0].protocol.shown_stages
        rows = {stage: _stage(stage, reader.tally(stage), claims) for stage in stages}
    return {
        "receipt": str(receipt),
        "protocols": [
            {
                "name": protocol.name,
                "question": protocol.body.get("question", ""),
                "file": protocol.body.get("file"),
                "version": len(protocol.versions),
                "follows": protocol.body.get("follows"),
                "closed": protocol.closed and protocol.closed.body["reason"],
                "refusals": sum(event.kind == "refusal" for event in protocol.events),
                "stages": [rows[stage] for stage in protocol.shown_stages if stage in rows],
            }
            for protocol in dict.fromkeys(stage.protocol for stage in stages)
        ],
        "claims": [each for each in claims if outline.by_seq[each["stage_seq"]] in rows],
    }


def _stage(stage: FrozenStage, tally: Tally, claims: list[Json]) -> Json:
    running = [c["running"] for c in claims if c["stage_seq"] == stage.seq and c["running"]]
    total = tally.cells or cells.count(stage.spec)
    to_run = total - tally.records - tally.failed
    running = running[:to_run]  # they were read a moment before the tally
    state, reason = standing(stage)
    return {
        "name": stage.spec.name,
        "id": stage.id,
        "role": stage.spec.role,
        "state": state,
        "reason": reason,
        "verdict": shown_verdict(stage),
        "outcome": stage.outcome,
        "blind": stage.hidden,
        "imported": bool(stage.imported),
        "cells": total,
        "counts": {
            "queued": to_run - len(running),
            "running": len(running),
            "failed": tally.failed,
            "ok": tally.ok,
            "nonfinite": tally.nonfinite,
            "timeout": tally.timeout,
        },
        "attempts": tally.attempts,
        "wall_seconds": tally.seconds,
        "core_hours": tally.core_seconds / 3600,
        "seconds_left": _seconds_left(tally, running),
    }


def _seconds_left(tally: Tally, running: list[Json]) -> float | None:
    """At the pace so far, with as many cells running as now."""
    if not running or not tally.records:
        return None
    each = tally.seconds / tally.records
    done_already = sum(min(max(time.time() - one["started"], 0), each) for one in running)
    return float(max(tally.to_run * each - done_already, 0) / len(running))
