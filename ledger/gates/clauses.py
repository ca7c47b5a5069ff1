"""Split a gate into its clauses, and find the element that decides each."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from ledger.canonical import Json
from ledger.gates import numbers
from ledger.gates.blame import odd_ones
from ledger.gates.elementwise import COMPARISONS, common_form
from ledger.gates.frames import Link
from ledger.gates.levels import spelled
from ledger.gates.values import DEFECTS, DROPPED, GAPS, Value, spread

POINTS = 60
_OPPOSITE = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
_OPPOSITE |= {"in": "not in", "not in": "in"}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}


def _through(link: Link, positions: Sequence[int]) -> Sequence[int]:
    return positions if link is None else sorted({link[position] for position in positions})


def _agreeing(parent: Value, child: Value, pairs: Iterator[tuple[int, int]]) -> list[int]:
    """The child's elements that are as true, as false or as unusable as the parent's."""
    ours, theirs = parent.items, child.items
    return [
        at
        for position, at in pairs
        if theirs[at] is ours[position] or (type(theirs[at]) in DEFECTS)
    ]


def _first(wanted: Sequence[int], others: Sequence[int]) -> list[int]:
    """At most POINTS positions in grid order, with as many of the wanted ones as fit."""
    kept = itertools.chain(wanted[:POINTS], others[: 2 * POINTS])
    return sorted(list(dict.fromkeys(kept))[:POINTS])


@dataclass(frozen=True)
class Clause:
    test: Value
    scope: Sequence[int]
    """The elements that the gate reads."""
    witnesses: Sequence[int]
    """Those of them that account for the gate's result."""
    negated: bool = False
    folds: tuple[tuple[Value, bool], ...] = ()
    """Each all or any right above, outermost first, and whether it needs every element."""

    def split(self) -> Iterator[Clause]:
        test = self.test
        if test.op == "not":
            yield from replace(self, test=test.operands[0], negated=not self.negated).split()
        elif test.op == "available":
            yield from self._kept(test.operands[0], self.scope, self.witnesses).split()
        elif test.groups is not None and test.op in ("all", "any"):
            yield from self._members(test.groups).split()
        elif test.op in ("and", "or"):
            for operand, link in zip(test.operands, test.links, strict=True):
                pairs = ((at, at if link is None else link[at]) for at in self.witnesses)
                witnesses = sorted(set(_agreeing(test, operand, pairs)))
                scope = _through(link, self.scope)
                yield from replace(self, test=operand, scope=scope, witnesses=witnesses).split()
        elif test.op == "if" and all(side.from_cells for side in test.operands[1:]):
            yield from self._sides()
        else:
            yield self

    def _kept(self, test: Value, scope: Sequence[int], witnesses: Sequence[int]) -> Clause:
        kept = [at for at in scope if self.test.items[at] is not DROPPED]
        return replace(self, test=test, scope=kept or scope, witnesses=witnesses)

    def _members(self, groups: Sequence[Sequence[int]]) -> Clause:
        test, operand = self.test, self.test.operands[0]
        scope = groups[self.scope[0]]
        if len(self.scope) > 1:
            scope = sorted(at for position in self.scope for at in groups[position])
        pairs = ((position, at) for position in self.witnesses for at in groups[position])
        witnesses = _agreeing(test, operand, pairs)
        if not witnesses:  # `available` emptied the groups
            witnesses = [at for position in self.witnesses for at in groups[position]]
        fold = test, (test.op == "all") != self.negated
        return Clause(operand, scope, witnesses, self.negated, (*self.folds, fold))

    def _sides(self) -> Iterator[Clause]:
        conditions = spread(self.test.operands[0].items, self.test.links[0])
        sides = [item if type(item) is bool else None for item in conditions]
        for operand, link, side in zip(
            self.test.operands, self.test.links, (None, True, False), strict=True
        ):
            if scope := _through(link, [at for at in self.scope if sides[at] is side]):
                witnesses = _through(link, [at for at in self.witnesses if sides[at] is side])
                yield from replace(self, test=operand, scope=scope, witnesses=witnesses).split()

    def holds(self, position: int) -> bool:
        return self.test.items[position] is (not self.negated)

    @cached_property
    def _measured(self) -> int:
        """Which side of a comparison is the value: the one from cells, else the left."""
        operands = self.test.operands
        return int(self.test.op in COMPARISONS and operands[1].from_cells > operands[0].from_cells)

    @cached_property
    def operator(self) -> str | None:
        op = self.test.op
        if op not in _OPPOSITE:
            return None
        op = _MIRRORED.get(op, op) if self._measured else op
        return _OPPOSITE[op] if self.negated else op

    def _side(self, number: int, position: int) -> tuple[Value, int]:
        link = self.test.links[number]
        return self.test.operands[number], position if link is None else link[position]

    def _subject(self, position: int) -> tuple[Value, int]:
        if self.operator or self.test.op in ("finite", "as"):
            return self._side(self._measured, position)
        return self.test, position

    @cached_property
    def _margins(self) -> list[Any] | None:
        """Good for ranking only: the one that is shown is computed in decimal."""
        test = self.test
        if self.operator not in _MIRRORED:
            return None
        form = common_form(test.operands)
        high = self._measured if self.operator in (">", ">=") else 1 - self._measured
        above, below = (spread(form(test.operands[n]), test.links[n]) for n in (high, 1 - high))
        if not test.types & GAPS:
            return list(map(operator.sub, above, below))
        triples = zip(test.items, above, below, strict=True)
        return [0 if type(item) in GAPS else a - b for item, a, b in triples]

    def _pick(self, positions: Sequence[int], every: bool) -> int:
        """The worst element where every one must hold, and the best where any may."""
        items, failing = self.test.items, self.negated
        if self.test.types & GAPS:
            for at in positions:
                if type(items[at]) in DEFECTS:
                    return at
            positions = [at for at in positions if items[at] is not DROPPED] or positions
        decisive = failing if every else not failing
        positions = [at for at in positions if items[at] is decisive] or positions
        if self._margins is None:
            return positions[0]
        return (min if every else max)(positions, key=self._margins.__getitem__)

    @cached_property
    def deciding(self) -> int:
        positions = self.witnesses or self.scope
        modes = [every for _, every in self.folds] or [True]
        if len(set(modes)) == 1:
            return self._pick(positions, modes[0])
        for fold, every in reversed(self.folds):
            groups: dict[Any, list[int]] = {}
            axes = [axis for axis in fold.frame.axes if axis in self.test.frame.columns]
            keys = self.test.frame.keys(axes)
            for at in positions:
                groups.setdefault(keys[at], []).append(at)
            positions = [self._pick(members, every) for members in groups.values()]
        return positions[0]

    def _threshold(self, position: int) -> Any:
        if self.test.op in COMPARISONS:
            side, at = self._side(1 - self._measured, position)
            return side.shown(at)
        return None

    def _margin(self, position: int) -> float | None:
        if self.test.op not in COMPARISONS or type(self.test.items[position]) in GAPS:
            return None
        sides = [self._side(n, position) for n in (self._measured, 1 - self._measured)]
        value, threshold = (numbers.exact(side.items[at]) for side, at in sides)
        if not (isinstance(value, Decimal) and isinstance(threshold, Decimal)):
            return None
        if any(side.rounded for side, _ in sides):
            value, threshold = numbers.settled(value), numbers.settled(threshold)
        if self.operator in _MIRRORED:
            return float(value - threshold if self.operator in (">", ">=") else threshold - value)
        missed = self.operator == "==" and value != threshold
        return float(-abs(value - threshold)) if missed else None

    def culprits(self) -> tuple[Value, dict[int, Any]]:
        """The elements to blame, each with the arguments of `why`."""
        subject, _ = self._subject(self.deciding)
        wants_more = self.operator in (">", ">=")
        reduced = subject.groups is not None and subject.frame.size == self.test.frame.size
        if reduced and self.operator in _MIRRORED:
            operand = subject.operands[0]
            if subject.op == ("min" if wants_more else "max"):
                return operand, self._past_the_threshold(operand)
            if subject.op in ("sum", "mean") and operand.types <= GAPS | {bool}:
                tallied = {
                    member: (self, position)
                    for position, member in self._reduced_members()
                    if operand.items[member] is (not wants_more)
                }
                if tallied:
                    return operand, tallied
        return self.test, {at: (self, at) for at in self.witnesses}

    def _reduced_members(self) -> Iterator[tuple[int, int]]:
        for position in self.witnesses:
            subject, at = self._subject(position)
            yield from ((position, member) for member in (subject.groups or ())[at])

    def _past_the_threshold(self, operand: Value) -> dict[int, Any]:
        """Every value below `t` breaks `min(x) >= t`, not only the lowest."""
        other = 1 - self._measured
        form = common_form([operand, self.test.operands[other]])
        items, holds = form(operand), COMPARISONS[self.operator or ""]
        thresholds = spread(form(self.test.operands[other]), self.test.links[other])
        return {
            member: (self, position, (operand, member))
            for position, member in self._reduced_members()
            if items[member] is not DROPPED and not holds(items[member], thresholds[position])
        }

    def why(self, position: int, member: tuple[Value, int] | None = None) -> str:
        """Why an element that could be computed fails."""
        subject, at = member or self._subject(position)
        if subject is self.test:
            return f"{self.test.text} is {'true' if self.negated else 'false'}"
        item = subject.items[at]
        found = (
            item.why if type(item) in GAPS else f"{subject.text} is {spelled(subject.shown(at))}"
        )
        if self.test.op not in COMPARISONS:
            return found
        return f"{found}, not {self.operator} {spelled(self._threshold(position))}"

    def _points(self) -> tuple[list[Json], int]:
        subject, at = self._subject(self.deciding)
        if len(self.scope) == 1 and subject.groups is not None:
            operand, members = subject.operands[0], subject.groups[at]
            return _operand_points(subject.op, operand, members)
        items, scope = self.test.items, self.scope
        if self.test.types & GAPS:
            scope = [position for position in scope if items[position] is not DROPPED]
        passing = not self.negated
        failing = list(itertools.islice((p for p in scope if items[p] is not passing), POINTS))
        shown = _first([self.deciding, *failing] if scope else [], scope)
        return list(map(self._point, shown)), len(scope)

    def _point(self, position: int) -> Json:
        subject, at = self._subject(position)
        point = {
            "levels": self.test.frame.levels(position),
            "value": subject.shown(at),
            "threshold": self._threshold(position),
            "passed": self.holds(position),
        }
        interval = subject.intervals.get(at)
        return point if interval is None else point | {"interval": interval}

    def to_json(self) -> Json:
        position = self.deciding
        subject, at = self._subject(position)
        points, count = self._points()
        return {
            "text": f"not ({self.test.text})" if self.negated else self.test.text,
            "passed": self.holds(position),
            "operator": self.operator,
            "value": subject.shown(at),
            "threshold": self._threshold(position),
            "margin": self._margin(position),
            "levels": self.test.frame.levels(position),
            "interval": subject.intervals.get(at),
            "points": points,
            "count": count,
        }


def _operand_points(op: str, operand: Value, members: Sequence[int]) -> tuple[list[Json], int]:
    """A reducer's operands. They are not judged one by one, unless they spoil it."""
    items, spoiling = operand.items, []
    if operand.types & GAPS:
        members = [member for member in members if items[member] is not DROPPED]
        spoiling = [member for member in members if type(items[member]) in GAPS]
    if op == "same":
        spoiling += odd_ones(operand, members)
    spoilt = set(spoiling)
    points = [
        {
            "levels": operand.frame.levels(member),
            "value": operand.shown(member),
            "threshold": None,
            "passed": False if member in spoilt else True if op == "same" else None,
        }
        for member in _first(spoiling, members)
    ]
    return points, len(members)
