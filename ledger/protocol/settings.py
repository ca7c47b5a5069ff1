"""Read the values under `params`, `grid`, `seeds` and `otherwise`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ledger import limits
from ledger.canonical import FLOAT_TAG, Json
from ledger.protocol.faults import Mistake, Report, Where, closest, quote
from ledger.protocol.model import selection_named
from ledger.protocol.scalars import SWITCHES, Bare, meaning

_AXIS_FORMS = "Write a list such as [1, 2, 3], or {range: N} for 0 to N - 1."
_RANGE_AS_TEXT = re.compile(r"range ?[(:].*|\d+ ?(\.{2,3}|…) ?\d+|\.\.\.|…")


def read_value(raw: Any, where: Where, report: Report, among_words: bool = False) -> Any:
    """A value as a runner will get it. One with a fault stays text, so that checks can go on."""
    if isinstance(raw, list):
        words = any(_is_word(item) for item in raw)
        return [read_value(item, (*where, i), report, words) for i, item in enumerate(raw)]
    if isinstance(raw, dict):
        if "selected" in raw and (len(raw) == 1 and isinstance(raw["selected"], str)):
            return {"selected": str(raw["selected"])}
        if "selected" in raw and len(raw) == 1:
            report.add(where, "`selected` takes one name", "Write {selected: stage.selection}.")
            return str(raw)
        return read_params(raw, where, report)
    try:
        return _scalar(raw, where[-1], among_words)
    except Mistake as mistake:
        report.add(where, mistake.message, mistake.suggestion)
        return str(raw)


def read_params(raw: Json, where: Where, report: Report) -> Json:
    if "" in raw:
        report.add((*where, ""), "a parameter has no name", "Name it.")
    return {key: read_value(item, (*where, key), report) for key, item in raw.items()}


def read_axes(raw: Json, where: Where, report: Report) -> list[list[Any]]:
    """The [key, setting] pairs of `seeds` or of one `grid` block."""
    pairs = []
    for key, setting in read_params(raw, where, report).items():
        try:
            pairs.append([key, _axis(key, setting, is_seed=where[-1] == "seeds")])
        except Mistake as mistake:
            report.add((*where, key), mistake.message, mistake.suggestion)
            report.lose((*where, key))
            pairs.append([key, None])
    return pairs


def places(value: Any, where: Where) -> Iterator[tuple[Where, Json]]:
    """Each mapping within `value`, with its place."""
    if isinstance(value, dict):
        yield where, value
    if isinstance(value, (dict, list)):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, (dict, list)):
                yield from places(item, (*where, step))


def check_reserved_keys(data: Any, report: Report) -> None:
    for where, mapping in places(data, ()):
        if FLOAT_TAG in mapping:
            report.add(
                (*where, FLOAT_TAG),
                f"the key `{FLOAT_TAG}` is reserved for how the ledger stores nonfinite numbers",
                "Rename it; for infinity, write .inf.",
            )


def _is_word(raw: Any) -> bool:
    plain = isinstance(raw, str) and raw[:1].isalpha()
    return plain and raw.lower() not in (*SWITCHES, "true", "false", "null")


def _scalar(raw: str, key: str | int, among_words: bool) -> Any:
    if isinstance(raw, Bare) and not raw:
        if str(key).isdigit() and isinstance(key, str):
            raise Mistake(f"{quote(key)} is read as a key", "Write decimals with a point: 0.5.")
        raise Mistake(
            f"{quote(key) if isinstance(key, str) else 'an item'} has no value",
            "Write `key: value`, with a space after the colon; write null for no value.",
        )
    # As text, `no` would be true in a runner's `if`. Beside `low` and `high`, `off` is a word.
    if isinstance(raw, Bare) and raw.lower() in SWITCHES and not among_words:
        raise Mistake(
            f"{quote(raw)} could be text or a boolean",
            f"Write {str(SWITCHES[raw.lower()]).lower()}, or put it in quotes if it is text.",
        )
    return meaning(raw)


def _axis(key: str, setting: Any, is_seed: bool) -> Any:
    if isinstance(setting, dict) and setting.keys() == {"range"}:
        return {"range": _range(key, setting["range"])}
    if setting == []:
        raise Mistake(f"{quote(key)} has no levels, so there are no cells", _AXIS_FORMS)
    for level in setting if isinstance(setting, list) else [setting]:
        if selection_named(level) is not None:
            continue
        if _is_failed_axis(level):
            raise Mistake(f"{quote(key)} would be the one value {quote(level)}", _AXIS_FORMS)
        if is_seed and isinstance(level, dict):
            raise Mistake(f"the seed {quote(key)} cannot be a mapping", _AXIS_FORMS)
        if is_seed and key == "seed" and type(level) is not int:
            kind = "the text " if isinstance(level, str) else ""
            raise Mistake(f"`seed` takes whole numbers, but has {kind}{quote(level)}", _AXIS_FORMS)
    return setting


def _is_failed_axis(level: Any) -> bool:
    """Whether a level was surely meant to be several."""
    if isinstance(level, dict) and len(level) == 1:
        return closest(next(iter(level)), ["range", "values"], cutoff=0.8) is not None
    return isinstance(level, str) and _RANGE_AS_TEXT.fullmatch(level) is not None


def _range(key: str, length: Any) -> int:
    if isinstance(length, float) and length.is_integer():
        length = int(length)
    if type(length) is not int or length < 1:
        raise Mistake(f"the range of {quote(key)} must be a whole number above 0", _AXIS_FORMS)
    if length > limits.CELLS:
        raise Mistake(
            f"the range of {quote(key)} alone makes more than {limits.CELLS:,} cells",
            "Shorten it, or let each cell do more.",
        )
    return length
