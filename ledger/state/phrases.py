"""Plain words for results and statuses, shared by the command line, the TUI and the report."""

from __future__ import annotations

import time

from ledger import wording
from ledger.canonical import Json
from ledger.store.chain import RECORD_STATES
from ledger.wording import listed, short

MARKS = ("queued", "requeued", "running", "failed", "ok", "retried", "nonfinite", "timeout")
"""A cell's state; `requeued` and `retried` are `queued` and `ok` after a fruitless attempt."""


def comparison(result: Json) -> str:
    """A gate's or a clause's value against its threshold."""
    if result["value"] is None:
        return ""
    if result["operator"] is None or result["threshold"] is None:
        return _clipped(wording.value(result["value"]))
    value, threshold = result["value"], result["threshold"]
    # Rounding must not make a near miss look like a tie.
    digits = 6 if value == threshold or wording.value(value) != wording.value(threshold) else None
    sides = [_clipped(wording.value(side, digits)) for side in (value, threshold)]
    margin = "" if result["margin"] is None else f"  (margin {result['margin']:+.3g})"
    return f"{sides[0]} {result['operator']} {sides[1]}{margin}"


def _clipped(text: str) -> str:
    return wording.clipped(text, 24, "...")


def records_in(stage: Json) -> int:
    return sum(stage["counts"][state] for state in RECORD_STATES)


def counts_text(stage: Json) -> str:
    """What stands out in a stage's status, beside its number of records."""
    counts = stage["counts"]
    unusual = ("running", "failed", "nonfinite", "timeout")
    parts = [f"{counts[state]:,} {state}" for state in unusual if counts[state]]
    if stage["seconds_left"] is not None:
        parts.append(f"{wording.duration(max(stage['seconds_left'], 1))} left")
    return ", ".join(parts)


def progress_text(attempt: Json) -> str:
    progress = attempt.get("progress")
    return "" if progress is None else f", {wording.progress(progress, ' ')}"


def attempt_facts(attempt: Json) -> list[tuple[str, str]]:
    seconds = attempt.get("wall_seconds", max(time.time() - attempt["started"], 0))
    facts = {
        "id": attempt["id"] and short(attempt["id"]),
        "started": wording.moment(attempt["started"]),
        "wall time": wording.duration(seconds),
        "peak memory": attempt.get("peak_memory") and wording.size(attempt["peak_memory"]),
        "device": attempt["device"],
        "slurm": wording.levels(attempt.get("slurm", {})),
        "environment": short(attempt["environment"]),
        "artifacts": listed(list(attempt.get("artifacts", ()))),
        "folder": not {"log", "curve", "artifacts"}.isdisjoint(attempt) and attempt["folder"],
    }
    return [(name, fact) for name, fact in facts.items() if fact]
