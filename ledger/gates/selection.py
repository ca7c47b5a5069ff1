"""Selections: a frozen rule picks a later stage's setting from this stage's results."""

from __future__ import annotations

import decimal
import heapq
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ledger import limits
from ledger.canonical import Json
from ledger.gates import numbers
from ledger.gates.interpreter import Interpreter
from ledger.gates.levels import ABSENT, same_level, spelled, spelled_levels
from ledger.gates.rules import Fault, Path, Rules, each
from ledger.gates.table import Table
from ledger.gates.values import GAPS, Value, aligned, constant, spread

CANDIDATES = 100  # shown for each group
ALL_CANDIDATES = 5_000  # shown for all groups together

_LAST = (2, 0)


class Selector:
    """One selection rule, evaluated: a candidate for each element of its widest expression."""

    def __init__(self, interpreter: Interpreter, name: str) -> None:
        self.rule = interpreter.rules.select[name]
        self.per = list(self.rule.get("per") or ())
        here = ("select", name)
        self.paths: list[Path] = [(*here, "value"), (*here, "where")]
        self.paths += [(*here, "order", n) for n in range(len(self.rule.get("order") or ()))]
        sources = [self.rule["value"], self.rule.get("where"), *(self.rule.get("order") or ())]

        def evaluated(number: int) -> Value:
            if (source := sources[number]) is None:
                return constant(True, "true")
            return interpreter.value(source, self.paths[number], truths=number == 1)

        self.parts = each(evaluated, range(len(sources)))
        try:
            self.frame, self.links = aligned(self.parts)
        except Fault as fault:
            raise fault.at(here) from None
        try:
            _, self.groups = self.frame.grouped(self.per, self.parts[0].text)
            if len(self.groups) > limits.SELECTION_GROUPS:
                most = limits.SELECTION_GROUPS
                raise Fault(f"`per` makes {len(self.groups):,} groups; the limit is {most:,}.")
        except Fault as fault:
            raise fault.at((*here, "per")) from None

    def _at(self, number: int, position: int) -> int:
        link = self.links[number]
        return position if link is None else link[position]

    def _shown(self, number: int, position: int) -> Any:
        return self.parts[number].shown(self._at(number, position))

    @cached_property
    def settings(self) -> list[Any]:
        """What each candidate would select; ABSENT where that is nothing."""
        value = self.parts[0]
        if value.reading is not None and value.reading.owner == "params":
            settings = list(map(value.reading.level, range(value.frame.size)))
        else:
            settings = [ABSENT if type(x) in GAPS else numbers.plain(x) for x in value.items]
        nonfinite = (float("inf"), float("-inf"))
        return spread([ABSENT if x != x or x in nonfinite else x for x in settings], self.links[0])

    @cached_property
    def _ranks(self) -> list[tuple[Any, ...]]:
        """Eligible candidates first, then numbers before text before gaps, then grid order."""
        wheres = spread(self.parts[1].items, self.links[1])
        excluded = [
            w is not True or s is ABSENT for w, s in zip(wheres, self.settings, strict=True)
        ]
        keys = [
            spread(
                [_LAST if type(x) in GAPS else (type(x) is str, x) for x in key.comparable], link
            )
            for key, link in zip(self.parts[2:], self.links[2:], strict=True)
        ]
        return list(zip(excluded, *keys, range(self.frame.size), strict=True))

    def _id(self, position: int) -> str | None:
        for number, part in enumerate(self.parts):
            if part.reading is not None and part.frame.size == self.frame.size:
                return part.reading.cells.rows[self._at(number, position)].id
        return None

    def _why(self, best: Sequence[int], eligible: int, count: int) -> str:
        winner = spelled(self.settings[best[0]])
        if eligible == 1:
            return f"{winner} was the only eligible candidate of {count:,}."
        among = f"{winner} came first of {eligible:,} eligible candidates"
        first, second = (self._ranks[position][1:-1] for position in best[:2])
        for number, (ours, theirs) in enumerate(zip(first, second, strict=True), start=2):
            if ours != theirs:
                keys = [self._shown(number, position) for position in best[:2]]
                rival = "no finite value" if theirs is _LAST else spelled(keys[1])
                tie = ", after a tie on the keys before" if number > 2 else ""
                key = self.parts[number].text
                return f"{among} by {key} ({spelled(keys[0])} against {rival}){tie}."
        return f"{among} in grid order{', after a tie on every key' if first else ''}."

    def group(self, members: Sequence[int]) -> Json:
        ranks = self._ranks
        most = min(CANDIDATES, ALL_CANDIDATES // len(self.groups))
        best = heapq.nsmallest(most, members, key=ranks.__getitem__)
        eligible = sum(not ranks[position][0] for position in members)
        none = f"None of the {len(members):,} candidates was eligible"
        if eligible:
            source, value = "rule", self.settings[best[0]]
            why = self._why(best, eligible, len(members))
        elif "otherwise" in self.rule:
            source, value = "otherwise", self.rule["otherwise"]
            why = f"{none}, so `otherwise` gives {spelled(value)}."
        else:
            source, value, why = "none", None, f"{none}, and the rule has no `otherwise`."
        candidates = [
            {
                "id": self._id(at),
                "levels": self.frame.levels(at),
                "value": self._shown(0, at) if self.settings[at] is ABSENT else self.settings[at],
                "eligible": not ranks[at][0],
                "order": [self._shown(number, at) for number in range(2, len(self.parts))],
                "chosen": bool(eligible) and at == best[0],
            }
            for at in best
        ]
        return {
            "levels": self.frame.levels(members[0], self.per),
            "source": source,
            "value": value,
            "why": why,
            "candidates": candidates,
            "count": len(members),
        }


def select(rules: Rules, tables: Mapping[str, Table]) -> dict[str, Json]:
    """Never raises: a rule that cannot be computed selects nothing, and says why."""
    with decimal.localcontext(numbers.EXACT):
        interpreter = Interpreter(rules, tables)
        return {
            name: {
                "per": list(rule.get("per") or ()),
                "order": list(rule.get("order") or ()),
                "groups": _groups(interpreter, name),
            }
            for name, rule in rules.select.items()
        }


def _groups(interpreter: Interpreter, name: str) -> list[Json]:
    try:
        selector = Selector(interpreter, name)
    except Fault as fault:
        nothing: Json = {"levels": {}, "source": "none", "value": None}
        return [nothing | {"why": str(fault), "candidates": [], "count": 0}]
    return [selector.group(members) for members in selector.groups]


def chosen_for(selection: Json, params: Json) -> Any:
    """The value for a later cell, by its own levels. LookupError if its group selected nothing."""
    levels = {axis: params[axis] for axis in selection["per"] if axis in params}
    for group in selection["groups"]:
        if group["levels"] == levels and same_level(group["levels"], levels):
            if group["source"] != "none":
                return group["value"]
            break
    raise LookupError(f"Nothing was selected{' for ' if levels else ''}{spelled_levels(levels)}.")
