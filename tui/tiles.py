"""How a matrix and its tiles are drawn and put into words."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from ledger import wording
from ledger.state.phrases import MARKS
from ledger.tui import symbols
from ledger.tui.feed.shapes import GAP, Grid, Tile
from ledger.tui.text import Line, Span, clip, fit, joined, length
from ledger.tui.themes import HEAT_STEPS

Place = tuple[int, int]

TALLY_WIDTH = 16
_FILLS = "▁▂▃▄▅▆▇"


def by_mark(counts: Sequence[int]) -> dict[str, int]:
    found = dict(zip(MARKS, counts, strict=True))
    return {mark: found[mark] for mark in symbols.LOOKS if found.get(mark)}


def recorded(counts: Sequence[int]) -> int:
    return sum(counts[MARKS.index("ok") :])


def trouble(tile: Tile) -> str | None:
    """The worst of what befell its cells."""
    return next((mark for mark in symbols.TROUBLE if tile.counts[MARKS.index(mark)]), None)


def label_width(grid: Grid) -> int:
    return sum(width + GAP for width in grid.label_widths)


def header(grid: Grid) -> Line:
    line = _labels(grid, grid.row_axes, ["muted"] * len(grid.row_axes))
    if grid.wrapped:
        return line
    labels, width = grid.column_labels, grid.tile_width
    if all(length([(label, "")]) < width for label in labels) or (width > 6):
        return line + [(_centred(clip(label, width - 1), width), "muted") for label in labels]
    starts = [label.partition("…")[0] for label in labels]
    needed = math.ceil((min(max(map(len, starts)), 12) + 2) / width)
    every = next(step for step in (1, 2, 5, 10) if step >= needed)
    for start in starts[::every]:
        line += [*fit([(start, "muted")], every * width - 1), (" ", "")]
    return line


def row(grid: Grid, number: int, cursor: Place | None) -> Line:
    tiles, here = grid.tiles[number], cursor is not None and cursor[0] == number
    labels, above = grid.row_labels[number], grid.row_labels[number - 1] if number else []
    repeats = [labels[: at + 1] == above[: at + 1] for at in range(len(labels))]
    line = _labels(grid, labels, ["accent bold" if here else "faint" * same for same in repeats])
    for column, tile in enumerate(tiles):
        text, ink = _face(grid, tile) if tile else ("", "")
        if cursor == (number, column):
            ink = "solid-accent bold"
        room = grid.tile_width - 1
        line += [(_centred(clip(text, room), room), ink), (" ", "")]
    counts = [sum(each) for each in zip(*(tile.counts for tile in tiles if tile), strict=True)]
    done, total = recorded(counts), sum(counts)
    return [*line, (f" {done:,}/{total:,}", "muted" if done == total else "warn")]


def legend(grid: Grid) -> Line:
    """Each state that occurs, with its count."""
    counts = by_mark(grid.counts)
    spans = (symbols.state(mark, f"{count:,} {mark}") for mark, count in counts.items())
    line = joined(spans, "   ")
    if grid.span:
        low, high = (_number(end, 8) for end in grid.span)
        ramp = [(" ", f"heat-{step}") for step in range(0, HEAT_STEPS + 1, 2)]
        line += [(f"    {low} ", "muted"), *ramp, (f" {high}", "muted")]
    return line


def where(grid: Grid, place: Place) -> str:
    """A tile's levels."""
    number, column = place
    pairs = list(zip(grid.row_axes, grid.row_labels[number], strict=True))
    if grid.wrapped:
        pairs, column = [], number * len(grid.tiles[0]) + column
    if grid.column_axis:
        pairs.append((grid.column_axis, grid.column_labels[column]))
    return " ".join(filter(None, [grid.shared, *(f"{axis}={level}" for axis, level in pairs)]))


def contents(grid: Grid, tile: Tile) -> Line:
    counts, lone = by_mark(tile.counts), sum(tile.counts) == 1
    spans = [symbols.state(mark, None if lone else f"{n:,} {mark}") for mark, n in counts.items()]
    if tile.value:
        value, count, _ = tile.value
        mean = "" if lone else f" (mean of {count:,})"
        spans.append((f"{grid.metric} = {wording.value(value, None if lone else 6)}{mean}", "bold"))
    return joined(spans, "  ")


def title(grid: Grid) -> str:
    axes = ", ".join(() if grid.wrapped else grid.row_axes)
    parts = [grid.metric or "Cells", " × ".join(filter(None, [axes, grid.column_axis]))]
    most = max((sum(tile.counts) for tiles in grid.tiles for tile in tiles if tile), default=0)
    if most > 1:
        parts.append(f"{'mean of ' if grid.metric else ''}{most:,} cells a tile")
    if grid.read < 1:
        parts.append(f"reading, {grid.read:.0%}")
    return " · ".join(filter(None, [*parts, grid.shared]))


def _labels(grid: Grid, labels: Sequence[str], inks: Sequence[str]) -> Line:
    return [
        span
        for label, ink, width in zip(labels, inks, grid.label_widths, strict=True)
        for span in (*fit([(label, ink)], width), (" " * GAP, ""))
    ]


def _centred(text: str, width: int) -> str:
    room = width - length([(text, "")])
    before = room // 2
    return " " * before + text + " " * (room - before)


def _face(grid: Grid, tile: Tile) -> Span:
    done, total, worst = recorded(tile.counts), sum(tile.counts), trouble(tile)
    if worst:
        symbol, colour = symbols.LOOKS[worst]
        ink = "warn bold on-warn" if worst in ("retried", "requeued") else f"loud-{colour} bold"
    elif tile.counts[MARKS.index("running")]:
        symbol, ink = symbols.LOOKS["running"][0], "live on-live"
    elif 0 < done < total:
        symbol, ink = _FILLS[len(_FILLS) * done // total], "good"
    else:
        symbol, ink = symbols.LOOKS["ok" if done else "queued"]
        ink += "" if grid.tile_width == 2 else " on-good" if done else " on-bar"
    if tile.value is None:
        return symbol, ink
    item, count, heat = tile.value
    if isinstance(item, float) and not math.isfinite(item):
        return repr(item), "loud-odd bold"
    prefix = symbol if worst else "~" if count < total else ""
    text = prefix + _number(item, grid.tile_width - 1 - len(prefix))
    if worst:
        return text, ink
    return text, "on-bar" if heat is None else f"heat-{round(heat * HEAT_STEPS)}"


def _number(item: object, room: int) -> str:
    """With as many digits as fit, up to four."""
    if not isinstance(item, float):
        return wording.value(item)
    texts = [f"{item:.{digits}g}" for digits in (4, 3, 2, 1)] + [f"{item:.0e}"]
    texts = [re.sub(r"e\+?(-?)0*", r"e\1", text) for text in texts]
    return next((text for text in texts if len(text) <= room), min(texts, key=len))
