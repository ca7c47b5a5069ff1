"""From values to places on an axis, in percent, with the same result on every machine."""

from __future__ import annotations

import decimal
import math
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

_MARGIN = 4  # percent left free at each end
_MOST_TICKS = 5


class Tick(NamedTuple):
    at: float
    label: str


def number(item: Any) -> float | None:
    """A value as a finite float, if it has one."""
    if type(item) is float:
        return item if math.isfinite(item) else None
    return float(item) if isinstance(item, int) and abs(item) <= sys.float_info.max else None


def mean(values: Sequence[float]) -> float:
    # Not `sum`, whose rounding depends on Python's version. Dividing first cannot overflow.
    found = math.fsum(value / 2 / len(values) for value in values) * 2
    return min(max(found, float(min(values))), float(max(values)))


class Scale:
    """Spans some finite values, which must be positive if it is logarithmic."""

    def __init__(self, values: Iterable[float], log: bool = False) -> None:
        spanned = list(values)
        self.low, self.high, self.log = min(spanned), max(spanned), log
        self._start = self._warped(self.low)
        self._span = self._warped(self.high) - self._start

    def _warped(self, value: float) -> float:
        # Platforms disagree on a logarithm's last digit, and a whole span may overflow.
        return round(math.log10(value), 9) if self.log else value / 2

    def at(self, value: float) -> float:
        """A value beyond the span is put on the edge."""
        if not self.low <= value <= self.high:
            return 0.0 if value < self.low else 100.0
        share = (self._warped(value) - self._start) / self._span if self._span else 0.5
        return round(_MARGIN + share * (100 - 2 * _MARGIN), 1)

    def ticks(self) -> list[Tick]:
        with decimal.localcontext(decimal.Context(prec=40)):
            low, high = Decimal(repr(self.low)), Decimal(repr(self.high))
            if low == high:
                return [Tick(50.0, _label(Decimal(f"{self.low:.6g}")))]
            found = (self.log and _log_ticks(low, high)) or _linear_ticks(low, high)
            return [Tick(self.at(float(tick)), _label(tick)) for tick in found]


def _linear_ticks(low: Decimal, high: Decimal) -> list[Decimal]:
    unit = Decimal(1).scaleb((high - low).adjusted() - 1)
    for multiple in (1, 2, 5, 10, 20, 25, 50):
        step = unit * multiple
        steps = range(math.ceil(low / step), math.floor(high / step) + 1)
        if len(steps) <= _MOST_TICKS:
            break
    return [count * step for count in steps]


def _log_ticks(low: Decimal, high: Decimal) -> list[Decimal]:
    powers = range(low.adjusted(), high.adjusted() + 1)
    for digits in ((1,), (1, 3), (1, 2, 5)):
        candidates = (Decimal(digit).scaleb(power) for power in powers for digit in digits)
        found = [tick for tick in candidates if low <= tick <= high]
        if len(found) >= 3:
            return found[:: math.ceil(len(found) / _MOST_TICKS)]
    return []


def _label(tick: Decimal) -> str:
    if not tick:
        return "0"
    plain = -4 < tick.adjusted() < 6
    return format(tick.normalize(), "f" if plain else "e").replace("+", "")
