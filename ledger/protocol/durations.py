"""Lengths of time as people and Slurm write them. Standard library only."""

from __future__ import annotations

import re
from decimal import Decimal

from ledger.errors import BadInput

FORMS = "Write it as 90m, 1.5h, 1h30m, 2d, 48:00:00, 1-00:00:00 or a number of seconds."

_UNITS = {
    name: Decimal(size)
    for size, names in [
        ("0.001", "ms"),
        ("1", "s sec secs second seconds"),
        ("60", "m min mins minute minutes"),
        ("3600", "h hr hrs hour hours"),
        ("86400", "d day days"),
        ("604800", "w week weeks"),
    ]
    for name in names.split()
}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"
_PART = re.compile(rf"({_NUMBER}) *([a-z]+) *")
_CLOCK = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])")


def seconds(text: str) -> float:
    """The length of a duration. Raises BadInput for one that is unclear or zero."""
    written = text.strip().lower()
    total = _total(written)
    if total is None and re.fullmatch(r"[0-9]{1,6}:[0-9]{2}", written):
        first, second = map(int, written.split(":"))
        raise BadInput(
            f"the duration `{written}` could be hours or minutes. "
            f"Write {first}h{second}m or {first}m{second}s."
        )
    if total is None:
        raise BadInput(f"`{text[:60]}` is not a duration. {FORMS}")
    if not total:
        raise BadInput(f"the duration `{text}` is zero. Give a longer one, or leave it out.")
    return float(total)


def _total(written: str) -> Decimal | None:
    if re.fullmatch(rf"{_NUMBER}(?:e[-+]?[0-9]{{1,2}})?", written):
        return Decimal(written)
    if clock := _CLOCK.fullmatch(written):
        days, hours, minutes, rest = (int(part or 0) for part in clock.groups())
        return Decimal(((days * 24 + hours) * 60 + minutes) * 60 + rest)
    if not re.fullmatch(rf"(?:{_PART.pattern})+", written):
        return None
    parts = _PART.findall(written)
    sizes = [_UNITS.get(unit, Decimal(0)) for _, unit in parts]
    if not all(sizes) or sizes != sorted(set(sizes), reverse=True):
        return None
    amounts = (Decimal(number) * _UNITS[unit] for number, unit in parts)
    return sum(amounts, Decimal(0))
