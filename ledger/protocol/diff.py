"""How two versions of a stage differ, in the protocol file's own words."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ledger.canonical import Json, dumps
from ledger.protocol.model import Stage

MOST_LINES = 20
_WIDTH = 120  # of one side of a line
_ABSENT: Any = object()


def differences(old: Json, new: Json) -> list[str]:
    """One `key: before -> after` line for each change between two `Stage.to_json()` values."""
    before, after = _as_written(old), _as_written(new)
    lines = [line for key in before for line in _compare(key, before[key], after[key])]
    for key in ("grid", "seeds", "let", "gates"):
        was, now = _order(before[key]), _order(after[key])
        if was != now and sorted(was) == sorted(now):
            lines.append(_line(f"order of {key}", was, now))
    if not lines and dumps(old) != dumps(new):
        lines.append(_line("stage", old, new))
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"and {len(lines) - MOST_LINES} more"]
    return lines


def _as_written(stage: Json) -> Json:
    written = asdict(Stage(name="")) | stage
    for key in ("seeds", "let", "gates"):
        written[key] = dict(written[key])
    blocks = [dict(block) for block in written["grid"]] or [{}]
    written["grid"] = blocks[0] if len(blocks) == 1 else blocks
    if written["command"] is not None:
        written["command"] = " ".join(
            word if word and " " not in word else shlex.quote(word) for word in written["command"]
        )
    if (source := written["metrics_from"]) is not None:
        written["metrics_from"] = source.get("file", source.get("patterns"))
    if (cap := written["wall_cap"]) is not None:
        units = [(3600, "h"), (60, "m")]
        size, unit = next((pair for pair in units if cap % pair[0] == 0), (1, "s"))
        written["wall_cap"] = f"{cap / size:.15g}{unit}"
    written["reads"] = None  # follows from the expressions, whose changes are shown
    return {key: _ABSENT if value is None else value for key, value in written.items()}


def _order(section: Json | list[Json]) -> list[str]:
    blocks = section if isinstance(section, list) else [section]
    return [key for block in blocks for key in block]


def _compare(path: str, old: Any, new: Any) -> Iterator[str]:
    if _is_section(old) and _is_section(new):
        for key in old | new:
            yield from _compare(f"{path}.{key}", old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif path in ("grid", "views") and isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            sides = (side[index] if index < len(side) else _ABSENT for side in (old, new))
            yield from _compare(f"{path}[{index}]", *sides)
    elif old is not new and (_ABSENT in (old, new) or dumps(old) != dumps(new)):
        yield _line(path, old, new)


def _is_section(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() not in ({"range"}, {"selected"})


def _line(path: str, old: Any, new: Any) -> str:
    before, after = _show(old), _show(new)
    if before == after:  # such as 1 and "1"
        before, after = dumps(old), dumps(new)
    # Long values are cut around their first difference, so that it always shows.
    changes = (i for i, (was, now) in enumerate(zip(before, after, strict=False)) if was != now)
    start = next(changes, min(len(before), len(after))) - _WIDTH // 3
    if start <= 0 or max(len(before), len(after)) <= _WIDTH:
        start = 0
    return f"{_cut(_show(path), 0)}: {_cut(before, start)} -> {_cut(after, start)}"


def _cut(text: str, start: int) -> str:
    end = start + _WIDTH
    return ("..." if start else "") + text[start:end] + ("..." if len(text) > end else "")


def _show(value: Any) -> str:
    if value is _ABSENT:
        return "(absent)"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_show(k)}: {_show(item)}" for k, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_show, value)) + "]"
    if isinstance(value, str) and value and value.isprintable():
        return value
    return json.dumps(value)
