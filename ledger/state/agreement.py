"""How far a replay agrees with the record, and how its circumstances differed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from ledger import canonical, metrics, wording
from ledger.canonical import Json


def of_metrics(recorded: Json, replayed: Json, declared: Sequence[str]) -> list[Json]:
    """Each metric that either result has, the declared ones first."""
    before, after = metrics.flattened(recorded), metrics.flattened(replayed)

    def is_declared(name: str) -> bool:
        return any(f"{name}.".startswith(f"{it}.") or it.startswith(f"{name}.") for it in declared)

    compared = []
    for name in sorted(before | after, key=lambda name: (not is_declared(name), name)):
        old, new, in_both = before.get(name), after.get(name), name in before and name in after
        absolute, relative = _distance(old, new) or (None, None)
        compared.append(
            {
                "name": name,
                "declared": is_declared(name),
                "recorded": old,
                "replayed": new,
                "identical": in_both and canonical.dumps(old) == canonical.dumps(new),
                "absolute": absolute,
                "relative": relative,
            }
        )
    return compared


def _distance(old: Any, new: Any) -> tuple[float, float] | None:
    """Absolute, and relative to the larger magnitude; for lists, the largest by element."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = zip(old, new, strict=True)
        found = [_distance(a, b) for a, b in pairs if canonical.dumps(a) != canonical.dumps(b)]
        known = [each for each in found if each is not None]
        if len(known) < len(found):
            return None
        return max((a for a, _ in known), default=0.0), max((r for _, r in known), default=0.0)
    if not all(type(x) is int or (type(x) is float and math.isfinite(x)) for x in (old, new)):
        return None
    first, second = Decimal(repr(old)), Decimal(repr(new))  # as gates do: 0.3 - 0.1 is 0.2
    gap = abs(first - second)
    return float(gap), float(gap and gap / max(abs(first), abs(second)))


def of_files(recorded: Json, replayed: Json) -> Json:
    """Two attempts' artifacts, by their hashes."""
    before, after = recorded.get("artifacts", {}), replayed.get("artifacts", {})
    differing = sorted(name for name in before | after if before.get(name) != after.get(name))
    return {"identical": len(before | after) - len(differing), "differing": differing}


def of_circumstances(recorded: Json, replayed: Json) -> list[Json]:
    """Each is an attempt with its `environment` inline."""

    def facts(attempt: Json) -> Iterator[tuple[str, Any]]:
        environment = attempt["environment"]
        yield from ((key, attempt[key]) for key in ("device", "cores"))
        yield from ((key, environment[key]) for key in ("python", "implementation", "platform"))
        cards = [f"{gpu['name']} (driver {gpu['driver']})" for gpu in environment["gpus"]]
        yield "gpus", ", ".join(cards) or None
        yield from ((f"${name}", text) for name, text in environment["variables"].items())
        yield from ((f"package {name}", it) for name, it in environment["packages"].items())

    before, after = dict(facts(recorded)), dict(facts(replayed))
    return [
        {"what": what, "recorded": before.get(what), "replayed": after.get(what)}
        for what in before | after
        if before.get(what) != after.get(what)
    ]


def summary(recorded_state: str, state: str, compared: Sequence[Json]) -> str:
    declared = [each for each in compared if each["declared"]]
    differing = [each for each in declared if not each["identical"]]
    if state != recorded_state:
        return f"ended as {state}, and the record as {recorded_state}"
    if not differing:
        return "identical" if declared else f"ended as {state}, like the record"
    gaps = [each["relative"] for each in differing]
    most = "" if None in gaps else f", by at most {max(gaps):.2g} relative"
    return f"differs in {len(differing):,} of {wording.counted(len(declared), 'metric')}{most}"
