"""A result's metrics, which may nest, and are named with dots. Standard library only."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from ledger import limits
from ledger.canonical import Json

ABSENT: Any = object()


def look_up(metrics: Json, name: str) -> Any:
    """The value of a dotted name, or ABSENT. A null stands for everything below it."""
    if name in metrics:
        return metrics[name]
    for key, inner in metrics.items():
        if name.startswith(f"{key}."):
            if inner is None:
                return None
            if isinstance(inner, dict):
                found = look_up(inner, name[len(key) + 1 :])
                if found is not ABSENT:
                    return found
    return ABSENT


def missing(metrics: Json, declared: Iterable[str]) -> list[str]:
    return [name for name in declared if look_up(metrics, name) is ABSENT]


def too_deep(value: Json | list[Any]) -> bool:
    """Whether it nests past the limit. Asked before anything recurses into a runner's values."""
    level = [value]
    for _ in range(limits.NESTING):
        deeper = []
        for outer in level:
            for item in outer.values() if isinstance(outer, dict) else outer:
                if isinstance(item, (dict, list)):
                    deeper.append(item)
        if not deeper:
            return False
        level = deeper
    return True


def flattened(metrics: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, item in metrics.items():
        if isinstance(item, dict):
            flat |= flattened(item, f"{prefix}{key}.")
        else:
            flat[prefix + key] = item
    return flat


def is_nonfinite(item: Any) -> bool:
    if isinstance(item, float):
        return not math.isfinite(item)
    if isinstance(item, (list, dict)):
        return any(map(is_nonfinite, item.values() if isinstance(item, dict) else item))
    return False


def record_state(metrics: Json, declared: Iterable[str]) -> str:
    return "nonfinite" if any(is_nonfinite(look_up(metrics, name)) for name in declared) else "ok"
