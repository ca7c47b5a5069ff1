"""What the TUI asks about a matrix, and what it gets back."""

from __future__ import annotations

from typing import Any, NamedTuple

GAP = 2  # characters between two columns of row labels


class Query(NamedTuple):
    stage: str
    width: int = 0
    """In characters, for row labels and tiles together."""
    height: int = 0
    rows: str | None = None
    """An axis; by default, all that vary but the columns'."""
    columns: str | None = None
    """An axis; by default, the last that varies."""
    metric: str | None = None
    filter: str = ""
    within: tuple[Query, int, int] | None = None
    """The tile, by row and column of another matrix, whose cells alone are shown."""


class Value(NamedTuple):
    item: Any
    """A lone cell's metric, or several cells' mean."""
    cells: int
    """How many went into it."""
    heat: float | None
    """Its rank among the tiles' finite values, from 0 to 1: no outlier can wash the rest out."""


class Tile(NamedTuple):
    counts: list[int]
    """Its cells, by `MARKS`."""
    cell: int
    """The index of one of its cells."""
    value: Value | None


class Grid(NamedTuple):
    query: Query
    axes: list[str]
    """Those that vary among the cells shown."""
    metrics: list[str]
    """None while the stage is blind."""
    metric: str | None
    row_axes: list[str]
    column_axis: str | None
    shared: str
    """The levels that the filter or the drill-down has fixed."""
    label_widths: list[int]
    row_labels: list[list[str]]
    column_labels: list[str]
    """If `wrapped`, one for each tile."""
    wrapped: bool
    """One axis alone varies, and runs on from row to row."""
    tile_width: int
    tiles: list[list[Tile | None]]
    counts: list[int]
    span: tuple[float, float] | None
    """Of the tiles' finite values."""
    has_rows: bool
    read: float
    """The share of the chain that has been read."""
