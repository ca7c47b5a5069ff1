"""Levels: the values that parameters take, and the one rule for matching them."""

from __future__ import annotations

import json
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from ledger.canonical import Json
from ledger.gates.rules import clipped


class _Absent:
    """The level of a cell that lacks the parameter, in a ragged design."""


ABSENT = _Absent()


@dataclass(frozen=True, slots=True)
class _Boxed:
    """A level that Python would not hash, or would match wrongly."""

    identity: Hashable
    level: Any = field(compare=False)


_TRUTHS = {truth: _Boxed(str(truth), truth) for truth in (True, False)}


def key_of(level: Any) -> Hashable:
    """A key that two levels share exactly when they match."""
    if isinstance(level, bool):
        return _TRUTHS[level]
    if isinstance(level, (list, tuple)):
        return _Boxed(tuple(map(key_of, level)), level)
    if isinstance(level, dict):
        return _Boxed(frozenset((name, key_of(item)) for name, item in level.items()), level)
    return _Boxed("nan", level) if level != level else level


def keys_of(levels: list[Any]) -> list[Any]:
    types = set(map(type, levels))
    if types <= {str, int, _Absent} or (types <= {int, float} and all(x == x for x in levels)):
        return levels
    return list(map(key_of, levels))


def level_of(key: Any) -> Any:
    return key.level if isinstance(key, _Boxed) else key


def same_level(a: Any, b: Any) -> bool:
    """1 matches 1.0, but True does not match 1."""
    return key_of(a) == key_of(b)


def is_placeholder(level: Any) -> bool:
    return isinstance(level, dict) and level.keys() == {"selected"}


def spelled(level: Any) -> str:
    return clipped(json.dumps(level, ensure_ascii=False, sort_keys=True, default=str), 80)


def spelled_levels(levels: Json) -> str:
    return ", ".join(f"{axis}={spelled(level)}" for axis, level in levels.items())
