"""What unquoted YAML text means. A spelling that readers disagree on is a mistake, not a guess."""

from __future__ import annotations

import math
import re
from typing import Any

from ledger import limits
from ledger.protocol.faults import Mistake, quote


class Bare(str):
    """A scalar written without quotes: text where text is meant, else whatever `meaning` says."""

    __slots__ = ()


NULLS = ("", "~", "null", "Null", "NULL")
SWITCHES = {"yes": True, "on": True, "no": False, "off": False}

_INTEGER = re.compile(r"[-+]?([0-9]+|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# Other groupings, such as 300_100 and 2024_01, are as likely to be labels.
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(_[0-9]{3})*_000")
_NUMBER = r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?"
_UNCLEAR = [
    (r"[-+]?0[0-9]+", "could be decimal, octal or text", "Drop the leading zeros"),
    (r"(?=.{7})[0-9]+e[0-9]+", "could be a number or a revision", "Write it with a decimal point"),
    (r"[-+]?[0-9]+(_[0-9]+)+(\.[0-9]+)?", "could be a number or a label", "Drop the underscores"),
    (
        rf"{_NUMBER}([,;'’\s]+{_NUMBER})+[,;]?",
        "could be one number, several or text",
        "Write one number like 1234.5 and several like [1, 2]",
    ),
    (rf"{_NUMBER}[,;]", "has a stray mark after the number", "Remove the mark"),
    (
        rf"[−–]{_NUMBER}|[-−–]?[0-9.]+[eE][−–][0-9]+",
        "has a dash that is not a minus sign",
        "Type it with `-`",
    ),
    (r"[“‘„].*[”’“]", "is in curly quotes, which YAML keeps", "Use straight quotes"),
    (r"None", "is text in YAML, not Python's None", "Write null"),
]
_UNCLEAR_FORMS = [(re.compile(form), cause, fix) for form, cause, fix in _UNCLEAR]


def is_null(raw: Any) -> bool:
    return isinstance(raw, Bare) and raw in NULLS


def meaning(raw: str) -> bool | int | float | str | None:
    """A scalar's value by YAML 1.2's core schema; `yes`, `no`, `on` and `off` stay text."""
    text = str(raw)
    if not isinstance(raw, Bare):
        return text
    if text in NULLS:
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if len(text) > limits.SETTING_DIGITS and (
        _INTEGER.fullmatch(text) or _THOUSANDS.fullmatch(text)
    ):
        raise Mistake(
            f"{quote(text)} has more than {limits.SETTING_DIGITS} digits", "Put it in quotes."
        )
    if _THOUSANDS.fullmatch(text):
        return int(text)
    for form, cause, fix in _UNCLEAR_FORMS:
        if form.fullmatch(text):
            raise Mistake(f"{quote(text)} {cause}", f"{fix}, or put it in quotes if it is text.")
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return _float(text)
    if text.lower() in (".inf", "+.inf", "-.inf"):
        return float(text.replace(".", ""))
    if text.lower() == ".nan":
        raise Mistake("`.nan` equals nothing, so no gate could find its cells", "Write null.")
    return text


def _float(text: str) -> float:
    number = float(text)
    vanished = number == 0 and text.lower().partition("e")[0].strip("+-.0")
    if math.isinf(number) or vanished:
        raise Mistake(
            f"{quote(text)} is beyond the range of a float",
            "Write .inf or 0, or put it in quotes if it is text.",
        )
    return number
