"""The ways in which spreadsheets, pandas and R spell one value."""

from __future__ import annotations

import ast
import math
import re
import warnings
from typing import Any

from ledger import canonical
from ledger.imports.tables import check_size, decode_json

NULLS = {"na", "n/a", "#n/a", "<na>", "null", "none"}
TRUTHS = {"true": True, "false": False}
NONFINITE = {
    sign + word: float(sign + meaning)
    for sign in ("", "+", "-")
    for word, meaning in {"nan": "nan", "inf": "inf", "infinity": "inf", "∞": "inf"}.items()
}
MARKS = {"point": ".", "comma": ","}

_LONGEST_NUMBER = 1_000
_SPACERS = " \u00a0\u202f\u2009'’"


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<by>[{other}{_SPACERS}])[0-9]{{3}}(?:(?P=by)[0-9]{{3}})*"
    whole = rf"(?:[0-9]+|{grouped}|(?=[{mark}][0-9]))"
    return re.compile(rf"[+-]?{whole}(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]{{1,4}})?")


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}


def bare(text: str) -> str:
    """Without padding, or the `="..."` or apostrophe that keeps a spreadsheet's hands off it."""
    text = text.strip().replace("\u2212", "-")
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    return text[1:] if text.startswith("'") and not text.endswith("'") else text


def readings(text: str) -> dict[str, str]:
    """The number, as Python spells it, under each decimal mark that makes `text` one.

    A percent sign is left to the caller.
    """
    digits = text.removesuffix("%").rstrip()
    if len(digits) > _LONGEST_NUMBER:
        return {}
    found = {}
    for mark, grammar in _GRAMMARS.items():
        if match := grammar.fullmatch(digits):
            ungrouped = digits.replace(match["by"], "") if match["by"] else digits
            found[mark] = ungrouped.replace(",", ".")
    return found


def number(spelled: str) -> int | float:
    """Whole numbers stay exact at any size, and 1.0 stays 1.0."""
    return int(spelled) if spelled.lstrip("+-").isdigit() else float(spelled)


def hundredth(spelled: str) -> str:
    """By moving the point, since 72.35 / 100 is not 0.7235."""
    digits, _, exponent = spelled.lower().partition("e")
    return f"{digits}e{int(exponent or 0) - 2}"


def overflows(value: int | float) -> bool:
    return isinstance(value, float) and math.isinf(value)


def container(text: str) -> list[Any] | dict[str, Any] | None:
    """A list or a mapping, written as JSON or as pandas prints one."""
    if not text.startswith(("[", "{", "(")):
        return None
    try:
        try:
            found = decode_json(text)
        except ValueError:
            with warnings.catch_warnings(action="ignore"):
                found = decode_json(canonical.dumps(ast.literal_eval(text)))
        if not isinstance(found, (list, dict)):
            return None
        check_size(found)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return found
