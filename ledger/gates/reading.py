"""`cells(...)` and `.name`: from a stage's table to values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

from ledger.canonical import Json
from ledger.gates.frames import Frame, gathered, positions_by_key
from ledger.gates.levels import (
    ABSENT,
    is_placeholder,
    key_of,
    keys_of,
    level_of,
    spelled,
    spelled_levels,
)
from ledger.gates.rules import Fault, each, hint
from ledger.gates.table import Row, Table
from ledger.gates.values import UNKNOWN, Kind, Missing, Value, Wrong, kind_of

STATES = ("ok", "nonfinite", "timeout", "failed", "queued", "running")
FACTS: dict[str, Kind] = {
    "state": "text",
    "revision": "text",
    "environment": "text",
    "device": "text",
    "wall_seconds": "number",
    "attempts": "number",
}
_NO_RECORD = {"queued": "is queued", "running": "is running", "failed": "failed"}


def _dug(mapping: Any, name: str) -> Any:
    """The entry under a dotted name, whether the dots nest or are part of a key."""
    if not isinstance(mapping, dict):
        return ABSENT
    if name in mapping:
        return mapping[name]
    dot = name.find(".")
    while dot >= 0:
        if (found := _dug(mapping.get(name[:dot]), name[dot + 1 :])) is not ABSENT:
            return found
        dot = name.find(".", dot + 1)
    return ABSENT


def _entries(mappings: Sequence[Json | None], name: str) -> list[Any]:
    if "." in name:
        return [_dug(mapping, name) for mapping in mappings]
    return [mapping.get(name, ABSENT) if mapping else ABSENT for mapping in mappings]


def _dotted_names(mapping: Json, prefix: str = "") -> Iterator[str]:
    for name, item in mapping.items():
        yield f"{prefix}{name}"
        if isinstance(item, dict) and not is_placeholder(item):
            yield from _dotted_names(item, f"{prefix}{name}.")


def _varies(column: list[Any]) -> bool:
    return column[0] != column[-1] or column.count(column[0]) < len(column)


class Source:
    """One stage's table, with the columns and indexes that have been needed so far."""

    def __init__(self, stage: str, table: Table, checking: bool) -> None:
        self.stage, self.table, self.checking = stage, table, checking
        self._params = [row.params for row in table.rows]
        self._columns: dict[str, list[Any]] = {}
        self._indexes: dict[str, dict[Any, list[int]]] = {}
        self._pending: dict[str, set[Any]] = {}
        self._cells: dict[Any, Cells] = {}

    @cached_property
    def _top_names(self) -> set[str]:
        return set(itertools.chain.from_iterable(self._params))

    def parameter_names(self) -> list[str]:
        """For suggestions: nested names are taken from the first and last cells."""
        ends = self._params[:1] + self._params[-1:]
        return sorted(self._top_names.union(*map(_dotted_names, ends)))

    def has_parameter(self, name: str) -> bool:
        if name in self._top_names:
            return True
        nested = name.partition(".")[0] in self._top_names
        return nested and any(key is not ABSENT for key in self.column(name))

    def column(self, name: str) -> list[Any]:
        if name not in self._columns:
            self._columns[name] = keys_of(_entries(self._params, name))
        return self._columns[name]

    def index(self, name: str) -> dict[Any, list[int]]:
        if name not in self._indexes:
            self._indexes[name] = positions_by_key(self.column(name))
        return self._indexes[name]

    def _placeholders(self, name: str) -> set[Any]:
        if self.checking and name not in self._pending:
            boxed = (key for key in self.index(name) if not isinstance(key, (int, float, str)))
            self._pending[name] = {key for key in boxed if is_placeholder(level_of(key))}
        return self._pending.get(name, set())

    def require_level(self, name: str, level: Any) -> None:
        if key_of(level) in self.index(name) or self._placeholders(name):
            return
        known = [spelled(level_of(key)) for key in itertools.islice(self._present(name), 2_000)]
        raise Fault(
            f"No cell of `{self.stage}` has {name}={spelled(level)}.",
            hint(spelled(level), known, "levels"),
        )

    def _present(self, name: str) -> Iterator[Any]:
        return (key for key in self.index(name) if key is not ABSENT)

    def _wanted(self, name: str, levels: list[Any]) -> frozenset[Any]:
        if not self.has_parameter(name):
            advice = hint(name, self.parameter_names(), "parameters")
            if name in self.table.metrics or name in FACTS:
                advice = "cells(...) filters on parameters only, never on results."
            raise Fault(f"`{self.stage}` has no parameter `{name}`.", advice)
        if not levels:
            raise Fault(f"`{name}=[]` matches no cell.", "List at least one level.")
        if key_of(levels) in self.index(name):  # the parameter is itself this list
            levels = [levels]
        each(lambda level: self.require_level(name, level), levels)
        return frozenset(map(key_of, levels))

    def cells(self, filters: Mapping[str, list[Any]]) -> Cells:
        keys = each(lambda name: self._wanted(name, filters[name]), filters)
        wanted = dict(zip(filters, keys, strict=True))
        identity = frozenset(wanted.items())
        if identity not in self._cells:
            positions = self._matching(wanted)
            if not positions:
                levels = {name: one[0] if len(one) == 1 else one for name, one in filters.items()}
                raise Fault(
                    f"No cell of `{self.stage}` has {spelled_levels(levels) or 'been planned'}.",
                    "Each level exists, but not in this combination." if filters else None,
                )
            self._require_found(wanted, positions)
            self._cells[identity] = Cells(self, positions, self._frame(positions))
        return self._cells[identity]

    def _matching(self, wanted: Mapping[str, frozenset[Any]]) -> Sequence[int]:
        """Starts from the rarest levels. A placeholder may turn out to be any level."""
        if not wanted:
            return range(len(self._params))
        allowed = {name: keys | self._placeholders(name) for name, keys in wanted.items()}
        runs = {name: [self.index(name).get(key, []) for key in allowed[name]] for name in allowed}
        first, *others = sorted(runs, key=lambda name: sum(map(len, runs[name])))
        positions = sorted(itertools.chain.from_iterable(runs[first]))
        for name in others:
            column, keys = self.column(name), allowed[name]
            positions = [position for position in positions if column[position] in keys]
        return positions

    def _require_found(
        self, wanted: Mapping[str, frozenset[Any]], positions: Sequence[int]
    ) -> None:
        """Which cells a filter matches must not depend on results, and no level may go unused."""
        for name, keys in wanted.items():
            if len(keys) == 1 and not self._placeholders(name):
                continue
            found = set(gathered(self.column(name), positions))
            if found - keys:
                raise Fault(
                    f"`{name}` comes from a selection, so which cells match is not known yet.",
                    "Filter on parameters that are fixed now.",
                )
            if unused := sorted(spelled(level_of(key)) for key in keys - found):
                raise Fault(
                    f"No cell with {name}={unused[0]} matches the other filters.",
                    "Take that level out of the list, or widen the other filters.",
                )

    def _frame(self, positions: Sequence[int]) -> Frame:
        frame = Frame(len(positions))
        for axis in self.table.axes:
            column = self.column(axis)
            if len(positions) < len(column):
                column = gathered(column, positions)
            if _varies(column):
                frame.columns[axis] = column
            elif axis not in self.table.selected:
                frame.fixed[axis] = column[0]
        for axis in reversed(frame.axes):
            if axis in self.table.selected:
                others = [other for other in frame.axes if other != axis]
                if len(set(frame.keys(others))) == frame.size:
                    del frame.columns[axis]
        return frame

    def resolve(self, name: str) -> tuple[str, str]:
        """Whether a name means one of the `metrics`, of the `params`, or a fact of the `cell`."""
        owns = {
            "metrics": self.table.metrics.__contains__,
            "params": self.has_parameter,
            "cell": FACTS.__contains__,
        }
        owners = [owner for owner, has in owns.items() if has(name)]
        if len(owners) == 1:
            return owners[0], name
        if owners:
            nouns = {"metrics": "a metric", "params": "a parameter", "cell": "a fact of each cell"}
            raise Fault(
                f"`{name}` is ambiguous: it is {' and '.join(nouns[o] for o in owners)}.",
                f"Write {' or '.join(f'.{owner}.{name}' for owner in owners)}.",
            )
        owner, _, rest = name.partition(".")
        if owner in owns and owns[owner](rest):
            return owner, rest
        known = [*self.table.metrics, *self.parameter_names(), *FACTS]
        advice = hint(name, known, "names")
        odd = advice.removeprefix("Did you mean ").removesuffix("?")
        if odd in known and not all(part.isidentifier() for part in odd.split(".")):
            advice = f"Did you mean [{spelled(odd)}], in place of .{name}?"
        raise Fault(f"`{self.stage}` declares no metric or parameter `{name}`.", advice)


@dataclass(eq=False)
class Cells:
    """What `cells(...)` gives: rows of one stage, in grid order."""

    source: Source
    positions: Sequence[int]
    frame: Frame
    _items: dict[tuple[str, str], list[Any]] = field(default_factory=dict)

    @cached_property
    def rows(self) -> list[Row]:
        return gathered(self.source.table.rows, self.positions)

    def marks(self, text: str) -> Value:
        """A 1 for each cell, to count."""
        reading = Reading(self, "cell", "")
        return Value(text, self.frame, [1] * self.frame.size, "number", "read", reading=reading)

    def read(self, name: str, text: str) -> Value:
        owner, name = self.source.resolve(name)
        if (owner, name) not in self._items:
            self._items[owner, name] = self._load(owner, name)
        items, reading = self._items[owner, name], Reading(self, owner, name)
        value = Value(text, self.frame, items, "any", "read", reading=reading)
        if owner != "metrics":
            value.kind = FACTS[name] if owner == "cell" else kind_of(value.types)
        return value

    def _load(self, owner: str, name: str) -> list[Any]:
        if owner == "params":
            raw = _entries([row.params for row in self.rows], name)
        elif self.source.checking:
            return [UNKNOWN] * self.frame.size
        elif owner == "metrics":
            raw = _entries([row.metrics for row in self.rows], name)
        else:
            raw = list(map(attrgetter(name), self.rows))
        types = set(map(type, raw))
        if types <= {int, bool, str} or (types == {float} and math.isfinite(sum(raw))):
            return raw
        absent = {state: Missing(f"the cell {how}") for state, how in _NO_RECORD.items()}
        absent["timeout"] = Missing(f"the cell timed out without {name}")
        missing, null = Missing(f"{name} is missing"), Missing(f"{name} is not available")

        def usable(item: Any, row: Row) -> Any:
            if isinstance(item, float):
                if math.isfinite(item):
                    return float(item)
                return Missing(f"{name} is {'NaN' if item != item else 'infinite'}", float(item))
            if isinstance(item, (int, str)):
                return item
            if item is None or item is ABSENT:
                gap = null if item is None else missing
                return gap if owner == "params" else absent.get(row.state, gap)
            if self.source.checking and is_placeholder(item):
                return UNKNOWN
            what = "a mapping" if isinstance(item, dict) else "a list"
            return Wrong(f"{name} is {what}, not a number, a boolean or text")

        return list(map(usable, raw, self.rows))


@dataclass(frozen=True)
class Reading:
    cells: Cells
    owner: str
    name: str

    def level(self, position: int) -> Any:
        """A parameter as it stands, be it a list or null."""
        return _dug(self.cells.rows[position].params, self.name)

    def require_possible(self, item: Any) -> None:
        """Refuses a comparison with a state or level that no cell can have."""
        if (self.owner, self.name) == ("cell", "state") and item not in STATES:
            known = map(spelled, STATES)
            raise Fault(f"{spelled(item)} is not a state.", hint(spelled(item), known, "states"))
        if self.owner == "params" and self.cells.source.checking:
            self.cells.source.require_level(self.name, item)
