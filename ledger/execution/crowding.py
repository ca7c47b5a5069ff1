"""How the workers of one host keep out of each other's way."""

from __future__ import annotations

import os
import time
from collections.abc import Collection

from ledger.execution import liveness, locks
from ledger.execution.setups import usable_cores
from ledger.execution.workspace import threads_asked
from ledger.registry.registry import Reader
from ledger.state.outline import FrozenStage
from ledger.store.chain import Entry
from ledger.store.layout import Layout

# Most of an instant cell's time is our own work, so it cannot be waiting for much else.
_INSTANT_FORKED_SECONDS = 0.005
_INSTANT_REUSED_SECONDS = 0.0003
_SLOW_START_SECONDS = 1.0  # allowed in all, for the cells that run while others start up
_PROMPT_SECONDS = 2.0  # within which a claim on instant cells ends, start-up included
_TENDED_SECONDS = 5.0  # after which a claim's worker might be paused


def cores_for_each(layout: Layout, slots: int, ours: Collection[str]) -> int:
    """A cell's share of the cores, for a worker whose executors are named `ours`."""
    others = [name for name in locks.names(layout, "executor") if name not in ours]
    running = slots + sum(locks.is_held(layout, name) for name in others)
    return threads_asked() or max(usable_cores() // running, 1)


def is_tended(layout: Layout, claim: Entry) -> bool:
    """Whether its own worker can be left to collect it."""
    return _is_recent(claim, _TENDED_SECONDS) and not liveness.dying(layout, claim)


def is_saturated(reader: Reader, stage: FrozenStage, worker: str) -> bool:
    """Whether other workers already run this stage's instant cells on every core.

    One more would slow them all: they evict each other from the caches, at half the throughput.
    Cells count as instant until their results, or the lack of any, say otherwise.
    """
    if stage.start is None:
        return False
    tally = reader.tally(stage)
    instant = _INSTANT_REUSED_SECONDS if stage.spec.reuse_process else _INSTANT_FORKED_SECONDS
    if tally.seconds > instant * tally.attempts + _SLOW_START_SECONDS:
        return False
    if not tally.attempts and time.time() - stage.start.body["time"] > _PROMPT_SECONDS:
        return False
    running = {
        claim.body["executor"]
        for claim in (each.claim for each in reader.open_spools())
        if claim.stage == stage.seq
        and _is_recent(claim, _PROMPT_SECONDS)
        and claim.body["worker"] != worker
    }
    return len(running) >= (os.cpu_count() or 1)  # not `usable_cores`: theirs may be others


def _is_recent(claim: Entry, seconds: float) -> bool:
    return liveness.is_local(claim) and bool(abs(time.time() - claim.body["time"]) < seconds)
