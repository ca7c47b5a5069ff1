"""How values read in messages, wherever they are shown. Standard library only."""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ledger import canonical
from ledger.canonical import Json

ID_DIGITS = 12

# Control characters, direction overrides and lone surrogates; tabs and newlines are harmless.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text with whatever a terminal would obey spelled out instead."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def typed_path(path: os.PathLike[str]) -> str:
    """A path as one would type it in a shell, from here."""
    return shlex.quote(os.path.relpath(path))


def short(id: str) -> str:
    return id[:ID_DIGITS]


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def clipped(text: str, most: int, ellipsis: str = "…") -> str:
    return text if len(text) <= most else text[: most - len(ellipsis)] + ellipsis


def listed(
    items: Sequence[Any], most: int = 5, separator: str = ", ", name: Callable[[Any], str] = str
) -> str:
    """Only the items that are shown are given to `name`."""
    shown = separator.join(map(name, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def value(item: Any, digits: int | None = 6) -> str:
    """A metric or a level; with `digits=None`, exactly."""
    if isinstance(item, float):
        rounded = item if digits is None else float(f"{item:.{digits}g}")
        return repr(rounded)
    if isinstance(item, str):
        return item
    if type(item) is int:
        return str(item)
    if isinstance(item, list):
        return f"[{', '.join(value(each, digits) for each in item)}]"
    if isinstance(item, dict):
        return f"{{{', '.join(f'{key}: {value(each, digits)}' for key, each in item.items())}}}"
    return canonical.dumps(item)


def levels(params: Json, axes: Iterable[str] | None = None) -> str:
    """A cell by its place in the grid: `arm=plain seed=11`."""
    keys = params if axes is None else [axis for axis in axes if axis in params]
    return " ".join(f"{key}={value(params[key], None)}" for key in keys)


def metrics(values: Json) -> str:
    return " ".join(f"{name}={value(item)}" for name, item in values.items())


def progress(reported: Json, separator: str = ", ") -> str:
    """How far an attempt has come: `at step 3 with loss=0.5`."""
    last = [metrics({name: item}) for name, item in reported["last"].items()]
    return f"at step {value(reported['step'])} with {listed(last, 4, separator)}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else "1 s"
    if seconds < 59.5:
        return f"{seconds:.2g} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s"


def size(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1000
    return f"{number:.3g} TB"


def moment(epoch_seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(epoch_seconds))
