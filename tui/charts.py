"""Curves in Braille dots, and a clause's value on a line with its threshold."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ledger import wording
from ledger.canonical import Json
from ledger.tui.text import Line, apart, fit

_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
_NONFINITE = {"nan": "✗", "inf": "▲", "-inf": "▼"}


class Series(NamedTuple):
    points: Sequence[tuple[float, float]]
    ink: str


class _Scale:
    """From values to so many positions. Halves are compared, so that nothing overflows."""

    def __init__(self, values: Sequence[float], positions: int) -> None:
        self.low, self.high, self._last = min(values), max(values), positions - 1

    def __call__(self, value: float) -> int:
        span = self.high / 2 - self.low / 2
        return round(self._last * ((value / 2 - self.low / 2) / span if span else 0.5))

    def value(self, share: float) -> float:
        return self.low * (1 - share) + self.high * share


def curves(series: Sequence[Series], width: int, height: int, logarithmic: bool) -> list[Line]:
    """The first series lies on top. A nonfinite value breaks its line, and is marked at an edge."""

    def lifted(y: float) -> float | None:
        if not math.isfinite(y) or (logarithmic and y <= 0):
            return None
        return math.log10(y) if logarithmic else y

    points = [point for each in series for point in each.points]
    rows = max(height - 1, 1)
    ys = [lift for _, y in points if (lift := lifted(y)) is not None]
    up = _Scale(ys or [0.0], 4 * rows)
    ticks = {}
    for row in {0, rows - 1, *([rows // 2] if rows > 4 else [])} if ys else ():
        value = up.value(1 - row / max(rows - 1, 1))
        ticks[row] = f"{10 ** min(value, 308) if logarithmic else value:.4g}"
    margin = max(map(len, ticks.values()), default=0) + 1
    columns = max(width - margin - 2, 2)
    along = _Scale([x for x, _ in points], 2 * columns)

    dots: dict[tuple[int, int], tuple[int, str]] = {}
    flags: dict[tuple[int, int], tuple[str, str]] = {}
    for each in reversed(series):
        last = None
        for x, y in each.points:
            if (lift := lifted(y)) is None:
                flag, last = _NONFINITE.get(repr(y), "▼"), None
                flags[rows - 1 if flag == "▼" else 0, along(x) // 2] = flag, f"{each.ink} bold"
                continue
            here = along(x), 4 * rows - 1 - up(lift)
            for dot_x, dot_y in _between(last or here, here):
                bits, ink = dots.get(place := (dot_y // 4, dot_x // 2), (0, ""))
                kept = bits if ink == each.ink else 0  # a character has one colour
                dots[place] = kept | _DOTS[dot_x % 2][dot_y % 4], each.ink
            last = here
    drawn = {place: (chr(0x2800 + bits), ink) for place, (bits, ink) in dots.items()} | flags
    lines = [
        [
            (ticks.get(row, "").rjust(margin), "muted"),
            ("┤" if row in ticks else "│", "faint"),
            *_runs([drawn.get((row, column), (" ", "")) for column in range(columns)]),
        ]
        for row in range(rows)
    ]
    first, final = (f"{end:,.10g}" for end in (along.low, along.high))
    steps = apart([(f"step {first}", "muted")], [(final, "muted")], columns)
    return [*lines, [(" " * (margin + 1), ""), *steps]]


def _between(start: tuple[int, int], end: tuple[int, int]) -> list[tuple[int, int]]:
    across, down = end[0] - start[0], end[1] - start[1]
    steps = max(abs(across), abs(down), 1)
    return [
        (start[0] + round(across * step / steps), start[1] + round(down * step / steps))
        for step in range(steps + 1)
    ]


def _runs(characters: Line) -> Line:
    grouped = itertools.groupby(characters, key=lambda span: span[1])
    return [("".join(text for text, _ in run), ink) for ink, run in grouped]


def _plottable(item: Any) -> bool:
    return type(item) in (int, float) and abs(item) < 1e308


def number_line(clause: Json, width: int, ink: str, decided: bool) -> list[Line]:
    """The line and its labels; nothing for a clause that does not compare two numbers.

    The passing side of the threshold is solid, and the other dotted.
    """
    value, threshold, operator = clause["value"], clause["threshold"], clause["operator"] or ""
    if not (_plottable(value) and _plottable(threshold) and operator[:1] in ("<", ">")):
        return []
    interval = {key: end for key, end in (clause["interval"] or {}).items() if _plottable(end)}
    ends = [interval[key] for key in ("lower", "mean", "upper") if key in interval]
    points = [
        point
        for point in clause["points"]
        if _plottable(point["value"])
        and (point["threshold"] == threshold or (interval and point["threshold"] is None))
    ]
    scale = _Scale([value, threshold, *ends, *(point["value"] for point in points)], width - 8)
    mark = scale(threshold) + 4

    def at(number: float) -> int:
        """Only a tie is drawn on the threshold."""
        place = scale(number) + 4
        return place + (number > threshold) - (number < threshold) if place == mark else place

    passing = ("─", "good" if decided else "muted")
    sides = [("┄", "faint"), passing] if operator[0] == ">" else [passing, ("┄", "faint")]
    track = [sides[place > mark] for place in range(width)]
    for point in points:
        track[at(point["value"])] = ("•", "bad" if decided and point["passed"] is False else "text")
    labels = [(threshold, "", "text"), (value, "", ink)]
    if ends:
        for place in range(at(ends[0]), at(ends[-1]) + 1):
            track[place] = ("━", ink)
    track[mark] = ("┃", "text bold")
    if "mean" in interval:
        track[at(interval["mean"])] = ("○", f"{ink} bold")
        labels.append((interval["mean"], "mean ", "muted"))
    track[at(value)] = ("◆", f"{ink} bold")
    written = [(at(number), name + wording.value(number, 4), ink) for number, name, ink in labels]
    return [_runs(track), _spread(written, width)]


def _spread(labels: list[tuple[int, str, str]], width: int) -> Line:
    """Each as near under its place as the others allow."""
    line: Line = []
    used, owed = 0, sum(len(text) + 2 for _, text, _ in labels) - 2
    for place, text, ink in sorted(labels):
        start = max(min(place - len(text) // 2, width - owed), used + 2 * bool(line))
        line += [(" " * (start - used), ""), (text, ink)]
        used, owed = start + len(text), owed - len(text) - 2
    return fit(line, width)
