"""Decimal arithmetic over each float's shortest repr, so that thresholds hold as written.

Sums and products are exact. Quotients, roots and powers are rounded at 70 digits and then compared
at 34, so that `mean(a) / mean(b)` still sits on a threshold that it sits on as a fraction.
"""

from __future__ import annotations

import decimal
import functools
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from ledger import limits

Number = int | float | Decimal

SAFE_INTEGER = 2**53  # below it, integers and floats order as their decimal forms do
LARGEST = Decimal(repr(sys.float_info.max))


def _context(digits: int) -> decimal.Context:
    traps = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow]
    return decimal.Context(digits, decimal.ROUND_HALF_EVEN, -99_999, 99_999, 1, 0, [], traps)


EXACT = _context(1_400)  # holds the squares of the largest and smallest floats side by side
_ROUNDED = _context(70)
_NEGLIGIBLE_DIGITS = 50
settled = _context(34).plus
sqrt = _ROUNDED.sqrt
divide = _ROUNDED.divide


def exact(item: Any) -> Any:
    """A number as a Decimal; anything else as it is."""
    if isinstance(item, float):
        return Decimal(repr(item))
    return Decimal(item) if isinstance(item, int) else item


def plain(number: Number) -> int | float:
    """A number for JSON. Integers that a float would spoil stay integers."""
    if isinstance(number, int) and number.bit_length() > 1024:
        return float(Decimal(number))
    if isinstance(number, Decimal):
        whole = number.as_tuple().exponent == 0 and SAFE_INTEGER <= number.copy_abs() < 2**256
        return int(number) if whole else float(number)
    return number


def cancelled(total: Decimal, term: Decimal) -> Decimal:
    """Zero, if `total` is only the rounding error of terms as large as `term`."""
    return Decimal(0) if term and total.adjusted() < term.adjusted() - _NEGLIGIBLE_DIGITS else total


def remainder(a: Any, b: Any) -> Any:
    """With the divisor's sign, as in Python; Decimal's own has the dividend's."""
    rest = a % b
    return rest + b if rest and (rest < 0) != (b < 0) else rest


def floor_divide(a: Any, b: Any) -> Any:
    return (a - remainder(a, b)) // b


def power(base: Decimal, exponent: Decimal) -> Decimal:
    if abs(exponent) > limits.EXPONENT:
        raise OverflowError
    if not base and exponent < 0:
        raise ZeroDivisionError
    return _ROUNDED.power(_ROUNDED.plus(base), exponent) if exponent else Decimal(1)


def total(values: Sequence[Any], rounded: bool = False) -> Any:
    summed: Any = sum(values)
    return cancelled(summed, max(map(abs, values))) if rounded else summed


def mean(values: Sequence[Any], rounded: bool = False) -> Decimal:
    return divide(total(values, rounded), len(values))


def median(values: Sequence[Any]) -> Decimal:
    ordered = sorted(values)
    middle = len(ordered) // 2
    return divide(exact(ordered[middle]) + exact(ordered[~middle]), 2)


def std(values: Sequence[Any]) -> Decimal:
    """With n - 1. The sums are exact, so the short formula loses nothing."""
    n, summed = len(values), sum(values)
    spread = n * sum(value * value for value in values) - summed * summed
    return sqrt(divide(max(spread, 0), n * (n - 1)))


def half_width(values: Sequence[Any], probability: float) -> Decimal:
    """The distance from the mean to a one-sided Student t bound."""
    n = len(values)
    return divide(t_quantile(n - 1, probability) * std(values), sqrt(n))


@functools.lru_cache(maxsize=1_024)
def t_quantile(freedom: int, probability: float) -> Decimal:
    """To 12 digits, since the last ones differ between machines and a verdict must not."""
    from scipy.special import stdtrit

    return Decimal(f"{stdtrit(freedom, probability):.11e}" if probability > 0.5 else 0)
