"""Gathers what is wrong with a file, so that one reading shows every kind of fault."""

from __future__ import annotations

from collections import defaultdict

from ledger.protocol.faults import Fault, Faults
from ledger.wording import listed

_SPELLED_OUT = 5  # of each kind; the rest are named by line


def on_lines(lines: list[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {listed(lines, 10)}"


class Problems:
    def __init__(self, file: str) -> None:
        self.file = file
        self._faults: list[Fault] = []
        self._lines: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, kind: str, line: int, message: str, fix: str) -> None:
        """`kind` is a plural, such as "duplicate rows"."""
        self._lines[kind].append(line)
        if len(self._lines[kind]) <= _SPELLED_OUT:
            self._faults.append(Fault(self.file, line, message, fix))

    def fatal(self, line: int, message: str, fix: str) -> Faults:
        return Faults([Fault(self.file, line, message, fix)])

    def raise_any(self) -> None:
        rest = {kind: sorted(lines[_SPELLED_OUT:]) for kind, lines in self._lines.items()}
        more = [
            Fault(self.file, lines[0], f"more {kind}: {on_lines(lines)}")
            for kind, lines in rest.items()
            if lines
        ]
        if self._faults:
            raise Faults([*self._faults, *more])
