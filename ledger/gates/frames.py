"""The shape of a value: its axes and each element's levels. Pairing and grouping, by index."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ledger.canonical import Json
from ledger.gates.levels import ABSENT, level_of, spelled_levels
from ledger.gates.rules import Fault, hint, listed

Link = list[int] | None
"""For each element of a result, the position of its operand's element; None if they coincide."""


def gathered(items: Sequence[Any], positions: Iterable[int]) -> list[Any]:
    return [items[position] for position in positions]


def positions_by_key(keys: Iterable[Any]) -> dict[Any, list[int]]:
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return dict(positions)


@dataclass(eq=False)
class Frame:
    size: int
    columns: dict[str, list[Any]] = field(default_factory=dict)
    """The level keys of each axis that varies."""
    fixed: dict[str, Any] = field(default_factory=dict)
    """The level key of each of the stage's axes that does not."""
    _links: dict[Frame, Link] = field(default_factory=dict)
    _groups: dict[tuple[str, ...], tuple[Frame, list[Sequence[int]]]] = field(default_factory=dict)

    @property
    def axes(self) -> list[str]:
        return list(self.columns)

    def levels(self, position: int, axes: Iterable[str] | None = None) -> Json:
        keys = {
            axis: self.columns[axis][position] if axis in self.columns else self.fixed[axis]
            for axis in (self.columns if axes is None else axes)
        }
        return {axis: level_of(key) for axis, key in keys.items() if key is not ABSENT}

    def keys(self, axes: Sequence[str]) -> list[Any]:
        if len(axes) == 1:
            return self.columns[axes[0]]
        if not axes:
            return [()] * self.size
        return list(zip(*(self.columns[axis] for axis in axes), strict=True))

    def grouped(self, by: Sequence[str], text: str) -> tuple[Frame, list[Sequence[int]]]:
        """The frame of one element a group, and each group's members, in grid order."""
        for axis in by:
            if axis not in self.columns and axis not in self.fixed:
                raise Fault(f"`{text}` has no axis `{axis}`.", hint(axis, self.columns, "axes"))
        axes = tuple(axis for axis in self.columns if axis in by)
        if axes not in self._groups:
            groups: list[Sequence[int]] = [range(self.size)]
            if axes:
                groups = list(positions_by_key(self.keys(axes)).values())
            firsts = [members[0] for members in groups]
            columns = {axis: gathered(self.columns[axis], firsts) for axis in axes}
            self._groups[axes] = Frame(len(groups), columns, self.fixed), groups
        return self._groups[axes]

    def link(self, smaller: Frame, text: str, smaller_text: str) -> Link:
        """How `smaller` is broadcast over this frame."""
        if smaller is self:
            return None
        if smaller.size == 1:
            return None if self.size == 1 else [0] * self.size
        if smaller not in self._links:
            self._links[smaller] = self._paired(smaller, text, smaller_text)
        return self._links[smaller]

    def _paired(self, smaller: Frame, text: str, smaller_text: str) -> Link:
        refusal = f"`{text}` and `{smaller_text}` cannot be paired"
        if not smaller.columns.keys() <= self.columns.keys():
            raise Fault(
                f"{refusal}: one varies over {listed(self.axes)}, "
                f"the other over {listed(smaller.axes)}.",
                "Fix an axis in cells(...), or reduce it first, as in mean(x, by=[...]).",
            )
        if self.size == smaller.size and self.columns == smaller.columns:
            return None
        index = {key: position for position, key in enumerate(smaller.keys(smaller.axes))}
        if len(index) < smaller.size:
            raise Fault(
                f"{refusal}: several cells of `{smaller_text}` have the same levels.",
                "Levels such as 1 and 1.0 are one level; keep one of them.",
            )
        link: list[Any] = list(map(index.get, self.keys(smaller.axes)))
        used = set(link)
        if None in used:
            owner, levels = text, self.levels(link.index(None), smaller.axes)
        elif len(used) < smaller.size:
            owner, levels = smaller_text, smaller.levels(min(set(range(smaller.size)) - used))
        else:
            return link
        raise Fault(
            f"{refusal}: only `{owner}` has {spelled_levels(levels) or 'cells without levels'}.",
            f"Give both the same levels of {listed(smaller.axes)}, or reduce each first.",
        )
