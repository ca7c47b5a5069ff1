"""Working out again what the registry stored, and saying where the two differ."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ledger import canonical, limits, metrics
from ledger.canonical import Json
from ledger.errors import BadInput, VerificationFailed
from ledger.protocol import cells as plan
from ledger.state import caveats, judging
from ledger.state.outline import FrozenStage, Outline
from ledger.store.chain import Entry

# Student's quantiles come from SciPy, whose last digits vary. Whether a gate passed must be equal.
_TOLERANCE = 1e-9


MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


class Broken(Exception):
    """Completes the sentence "Row N (kind) ..."."""


@contextmanager
def blaming(entry: Entry) -> Iterator[None]:
    """Names the row in whatever goes wrong with it."""
    try:
        yield
    except (Broken, BadInput, *MALFORMED) as error:
        fault = error if isinstance(error, Broken) else f"is malformed ({error!r:.300})"
        row = f"Row {entry.seq} ({entry.kind} of {entry.protocol})"
        raise VerificationFailed(f"{row} {fault}.") from error


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Broken(otherwise)


def require_same(stored: Any, recomputed: Any, source: str, tolerance: float = 0.0) -> None:
    recomputed = canonical.loads(canonical.dumps(recomputed))
    if found := _difference(stored, recomputed, "", tolerance):
        raise Broken(f"does not follow from {source}: {found}")


def _difference(stored: Any, due: Any, path: str, tolerance: float) -> str | None:
    if type(stored) is type(due):
        if isinstance(due, list) and len(stored) == len(due):
            stored, due = dict(enumerate(stored)), dict(enumerate(due))
        if isinstance(due, dict) and ".points." in path:  # only drawn, so they may gain detail
            due = {key: item for key, item in due.items() if key in stored}
        if isinstance(due, dict) and stored.keys() == due.keys():
            keys = sorted(due, key=lambda key: key != "verdict")  # the gravest first
            inner = (_difference(stored[k], due[k], f"{path}.{k}", tolerance) for k in keys)
            return next(filter(None, inner), None)
        if isinstance(due, float):
            if repr(stored) == repr(due) or (
                tolerance and math.isclose(stored, due, rel_tol=tolerance, abs_tol=tolerance**2)
            ):
                return None
        elif stored == due:
            return None
    told, found = (canonical.dumps(each)[:200] for each in (stored, due))
    return f"{path[1:] or 'it'} is stored as {told}, but works out as {found}"


def check_size(stage: FrozenStage) -> None:
    """Before anything is expanded, since the plan may be a stranger's."""
    spec = stage.spec
    axes = [len(plan.levels(setting)) for block in [*spec.grid, spec.seeds] for _, setting in block]
    fits = all(0 < size <= limits.CELLS for size in [*axes, plan.count(spec)])
    require(fits, "plans no cells, or more than a stage may")


def check_seeds(stage: FrozenStage, body: Json) -> None:
    seeds = {key: list(values) for key, values in plan.seed_levels(stage.spec).items()}
    if canonical.dumps(body["seeds"]) != canonical.dumps(seeds):
        require_same(body["seeds"], seeds, "the frozen plan")


def check_result(stage: FrozenStage, record: Json) -> None:
    """The record's state must be the one that its metrics give."""
    found, state = record["metrics"], "ok"
    if type(found) is not dict:
        raise Broken("has no metrics")
    for name in stage.spec.metrics:
        item = found[name] if name in found else metrics.look_up(found, name)
        if type(item) is float and math.isfinite(item):
            continue
        require(item is not metrics.ABSENT, f"leaves out the declared metric {name}")
        state = metrics.record_state(found, stage.spec.metrics)
    if record["state"] != state:
        raise Broken(f"has the state {record['state']}, but its metrics make it {state}")


def check_selection(body: Json, recomputed: Json) -> None:
    require_same(body, recomputed, "the records", _TOLERANCE)


def check_verdict(
    outline: Outline, stage: FrozenStage, cells_of: judging.CellsOf, body: Json, whole: bool
) -> None:
    """Unless the outline is the `whole` ledger's, what it says of other lineages is believed."""
    recomputed = judging.verdict_body(stage, cells_of) | {
        "time": body["time"],
        "caveats": caveats.of_cells(cells_of(stage), hidden=False),
        "neighbours": caveats.of_neighbours(outline, stage),
    }
    if not whole:
        known = {other.name for other in outline.by_seq.values()}
        body = body | {"neighbours": [one for one in body["neighbours"] if one["stage"] in known]}
    require_same(body, recomputed, "the records", _TOLERANCE)
