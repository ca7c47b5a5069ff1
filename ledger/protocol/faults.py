"""What is wrong with a protocol file, and where."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ledger import wording
from ledger.errors import BadInput

Where = tuple[str | int, ...]
"""A place in the file, as the keys and positions that lead to it."""

MOST_FAULTS = 200
_MOST_CHOICES = 12


@dataclass(frozen=True)
class Fault:
    file: str
    line: int
    message: str
    suggestion: str | None = None

    def __str__(self) -> str:
        entry = _printable(f"{self.file}:{self.line}: {self.message}")
        return f"{entry}\n    {_printable(self.suggestion)}" if self.suggestion else entry


class Faults(BadInput):
    """Everything that is wrong with a protocol file, in the order of its lines."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = sorted(dict.fromkeys(faults), key=lambda fault: (fault.file, fault.line))
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class Mistake(ValueError):
    """A fault found by code that does not know its place in the file."""

    def __init__(self, message: str, suggestion: str) -> None:
        super().__init__(message)
        self.message = message
        self.suggestion = suggestion


class Report:
    """Gathers faults, so that one reading of a file shows them all."""

    def __init__(self, file: str, will_run: bool = True) -> None:
        self.file = file
        self.will_run = will_run
        """False where the file only judges imported results, and so needs nothing to run on."""
        self.faults: list[Fault] = []
        self.line_of: Callable[[Where], int] = lambda where: 1
        self._lost: set[Where] = set()

    def add(self, where: Where, message: str, suggestion: str | None) -> None:
        self.at_line(self.line_of(where), message, suggestion)

    def at_line(self, line: int, message: str, suggestion: str | None) -> None:
        if len(self.faults) == MOST_FAULTS:
            last = max(fault.line for fault in self.faults)
            stop = Fault(self.file, last, f"stopped after {MOST_FAULTS} faults", "Fix these first.")
            raise Faults([*self.faults, stop])
        self.faults.append(Fault(self.file, line, message, suggestion))

    def lose(self, where: Where) -> None:
        """Note a part that could not be read, so that its absence is not a second fault."""
        self._lost.update((*where[:length], "...") for length in range(len(where)))
        self._lost.add(where)

    def lost(self, *where: str | int) -> bool:
        """Whether this part, a part within it or the part that holds it could not be read."""
        around = (where[:length] for length in range(len(where) + 1))
        return (*where, "...") in self._lost or not self._lost.isdisjoint(around)


def shorten(text: str, length: int = 60) -> str:
    return wording.clipped(text, length, "...")


def quote(text: object) -> str:
    return f"`{shorten(str(text))}`"


def closest(name: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    by_lower = {shorten(choice).lower(): choice for choice in choices}
    matches = difflib.get_close_matches(shorten(name).lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def offer(name: str, choices: Iterable[str], otherwise: str = "Remove it.") -> str:
    """A suggestion for a name that is not one of `choices`; `otherwise` if there are none."""
    known = list(dict.fromkeys(choices))
    if match := closest(name, known[:1000]):
        return f"Did you mean {quote(match)}?"
    if not known:
        return otherwise
    more = ", ..." if len(known) > _MOST_CHOICES else "."
    return f"Choose from {', '.join(map(quote, known[:_MOST_CHOICES]))}{more}"


def _printable(text: str) -> str:
    """Escape codes and invisible characters from the file are shown, not obeyed."""
    escaped = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    return "".join(escaped).replace("\n", "\n    ")
