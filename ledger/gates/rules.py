"""A stage's expressions, and the faults that can be found in them."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from ledger import wording
from ledger.canonical import Json

LANGUAGE_VERSION = 1

Path = tuple[str | int, ...]
Given = TypeVar("Given")
Made = TypeVar("Made")


@dataclass(frozen=True)
class Rules:
    stage: str
    let: Mapping[str, str] = field(default_factory=dict)
    gates: Mapping[str, str] = field(default_factory=dict)
    select: Mapping[str, Json] = field(default_factory=dict)

    def expressions(self) -> Iterator[tuple[Path, str]]:
        for name, source in self.let.items():
            yield ("let", name), source
        for name, source in self.gates.items():
            yield ("gates", name), source
        for name, rule in self.select.items():
            yield ("select", name, "value"), rule["value"]
            if rule.get("where") is not None:
                yield ("select", name, "where"), rule["where"]
            for position, source in enumerate(rule.get("order") or ()):
                yield ("select", name, "order", position), source


@dataclass(frozen=True)
class Problem:
    path: Path
    message: str
    suggestion: str | None = None


class Fault(Exception):
    """An expression has no meaning, whatever the results. It may hold several problems."""

    def __init__(self, message: str, suggestion: str | None = None) -> None:
        super().__init__(message)
        self.problems = [Problem((), message, suggestion)]

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Fault:
        distinct = list(dict.fromkeys(problems))
        fault = cls(distinct[0].message)
        fault.problems = distinct
        return fault

    def at(self, path: Path) -> Fault:
        """A problem keeps the first path it is given: that of the `let` it is written in."""
        return Fault.of(Problem(p.path or path, p.message, p.suggestion) for p in self.problems)


def each(make: Callable[[Given], Made], given: Iterable[Given]) -> list[Made]:
    """`map` that goes on after a fault, so that all are reported at once."""
    made, problems = [], []
    for item in given:
        try:
            made.append(make(item))
        except Fault as fault:
            problems += fault.problems
    if problems:
        raise Fault.of(problems)
    return made


def clipped(text: str, length: int = 200) -> str:
    return wording.clipped(text, length)


def listed(names: Iterable[str], most: int = 8) -> str:
    return wording.listed(list(names), most, name=lambda name: clipped(name, 60))


def hint(word: str, known: Iterable[str], plural: str) -> str:
    """The nearest of `known`, or else what there is to choose from."""
    known = list(known)
    folded = {clipped(name).lower(): name for name in known[:2_000]}
    if close := difflib.get_close_matches(clipped(word).lower(), folded, n=1, cutoff=0.65):
        return f"Did you mean {clipped(folded[close[0]])}?"
    return f"The {plural} are {listed(known, 12)}." if known else f"There are no {plural}."
