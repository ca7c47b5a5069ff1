"""Which cell a row is about. Its values are read as the levels that the stage declares."""

from __future__ import annotations

import math
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any

from ledger import canonical, metrics, wording
from ledger.canonical import Json
from ledger.gates.levels import key_of
from ledger.imports import spelling
from ledger.imports.options import ImportOptions
from ledger.imports.problems import Problems
from ledger.imports.tables import Table
from ledger.protocol.faults import Mistake, quote

_UNDECLARED = object()
_ROUNDED_DIGITS = 15  # all that a spreadsheet keeps
_SKIP = "Correct or remove the row, or give --skip-undeclared, which the verdict will mention."


def _loosely(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


class Levels:
    """One parameter's levels. A cell that lacks the parameter has the level None."""

    def __init__(self, name: str, levels: Iterable[Any], decimal: str | None) -> None:
        self.name = name
        self.by_key: dict[Hashable, Any] = {key_of(level): level for level in levels}
        self._decimal = decimal
        self._found: dict[str, Hashable] = {}
        self._loose: defaultdict[str, list[str]] = defaultdict(list)
        self._rounded: dict[str, Any] = {}
        for level in self.by_key.values():
            if isinstance(level, str):
                self._loose[_loosely(level)].append(level)
            elif type(level) in (int, float):
                self._rounded[f"{Decimal(level):.{_ROUNDED_DIGITS - 2}e}"] = level
        self._huge = [it for it in self.by_key.values() if type(it) is int and abs(it) >= 10**11]

    def key(self, raw: Any, typed: bool) -> Hashable:
        """The key of the level that a value stands for, or `_UNDECLARED`."""
        if typed and not isinstance(raw, str):
            raw = None if raw is metrics.ABSENT else raw
            may_be_rounded = isinstance(raw, float) and abs(raw) >= 2**53
            if key_of(raw) in self.by_key and not may_be_rounded:
                return key_of(raw)
            return self._of_text(canonical.dumps(raw), "point")
        if raw not in self._found:
            self._found[raw] = self._of_text(raw, self._decimal)
        return self._found[raw]

    def _of_text(self, raw: str, decimal: str | None) -> Hashable:
        text = spelling.bare(raw)
        for exact in (raw, raw.strip(), text):
            if exact in self.by_key:
                return exact
        word, found = _loosely(text), spelling.readings(text)
        spelled = [number for mark, number in found.items() if decimal in (None, mark)]
        if text.endswith("%"):
            spelled += [spelling.hundredth(number) for number in spelled]
        meant = [level for number in spelled for level in self._equal_to(number)]
        meant += self._loose.get(word, ())
        others: list[Any] = [None] if not word or word in (*spelling.NULLS, "nan") else []
        others += [known[word] for known in (spelling.TRUTHS, spelling.NONFINITE) if word in known]
        if (inner := spelling.container(text)) is not None:
            others.append(inner)
        if not meant and word in ("0", "1"):
            others.append(word == "1")
        keys = {key for key in map(key_of, [*meant, *others]) if key in self.by_key}
        if len(keys) > 1:
            either = " or ".join(sorted(canonical.dumps(self.by_key[key]) for key in keys))
            fix = "Spell it as the protocol does" + (", or give --decimal." if found else ".")
            raise Mistake(f"{quote(self.name)} is {quote(text)}, which could be {either}", fix)
        if not keys and spelled:
            self._refuse_rounded(text, Decimal(spelled[0]))
        return next(iter(keys), _UNDECLARED)

    def _equal_to(self, spelled: str) -> list[Any]:
        """A float level matches its nearest float; an integer level needs all its digits."""
        exact, nearest = Decimal(spelled), float(spelled)
        if type(self.by_key.get(nearest)) is float and math.isfinite(nearest):
            return [nearest]
        level = self.by_key.get(exact)
        return [level] if type(level) is int else []

    def _refuse_rounded(self, text: str, given: Decimal) -> None:
        """Such a row is not undeclared, and which level it was can no longer be known."""
        level = self._rounded.get(f"{given:.{_ROUNDED_DIGITS - 2}e}")
        has_all_digits = text.lstrip("+-").isdigit() and not text.endswith("0")
        if level is None and abs(given) >= 10**11 and "e" in text.lower() and self._huge:
            level = min(self._huge[:1000], key=lambda each: abs(each - given))
        if level is not None and not has_all_digits:
            raise Mistake(
                f"{quote(self.name)} is {quote(text)}, which has lost digits: the stage has "
                f"{wording.value(level, None)}",
                "Restore it from the original. Spreadsheets round long numbers unless the "
                "column is text, and pandas does if it holds floats.",
            )

    def shown(self) -> str:
        first = zip(range(9), self.by_key.values(), strict=False)
        names = [quote(wording.value(level, None)) for _, level in first]
        return ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")


class Matcher:
    def __init__(
        self, table: Table, cells: Sequence[Json], options: ImportOptions, problems: Problems
    ) -> None:
        self._table, self._cells, self._options, self._problems = table, cells, options, problems
        names = dict.fromkeys(name for cell in cells for name in cell)
        every = [Levels(n, (cell.get(n) for cell in cells), options.decimal) for n in names]
        self.levels = [each for each in every if each.name in table.columns]
        self._varied = [each.name for each in every if len(each.by_key) > 1]
        self.skipped: list[int] = []
        """The lines of the undeclared rows."""

    def rows_by_cell(self) -> dict[int, int]:
        """From a cell's index to its row's."""
        indices, lines, found = self._indices(), self._table.lines, dict[int, int]()
        for row, line in enumerate(lines):
            try:
                keys = tuple(self._key(levels, row) for levels in self.levels)
            except Mistake as mistake:
                self._problems.add("unclear levels", line, mistake.message, mistake.suggestion)
                continue
            if (index := indices.get(keys)) is None:
                self._undeclared(row, keys)
            elif (first := found.setdefault(index, row)) != row:
                cell = wording.levels(self._cells[index], self._varied) or "the only cell"
                message = f"duplicate row: line {lines[first]} is also for {cell}"
                fix = "Keep one row for each cell, or declare what tells them apart under `grid`."
                self._problems.add("duplicate rows", line, message, fix)
        return found

    def _indices(self) -> dict[tuple[Hashable, ...], int]:
        names = [levels.name for levels in self.levels]
        indices: dict[tuple[Hashable, ...], int] = {}
        for index, cell in enumerate(self._cells):
            first = indices.setdefault(tuple(key_of(cell.get(name)) for name in names), index)
            if first != index:
                other = self._cells[first]
                differing = [n for n in self._varied if key_of(cell.get(n)) != key_of(other.get(n))]
                if differing:
                    raise no_column(self._table, differing[0], "a parameter", self._problems)
                message = f"no row could tell apart two cells with {wording.levels(cell)}"
                raise self._problems.fatal(1, message, "Give each cell levels of its own.")
        return indices

    def _key(self, levels: Levels, row: int) -> Hashable:
        raw = self._table.columns[levels.name][row]
        if len(levels.by_key) == 1 and raw in ("", metrics.ABSENT):  # it goes without saying
            (only,) = levels.by_key
            return only
        return levels.key(raw, typed=self._table.delimiter is None)

    def _undeclared(self, row: int, keys: tuple[Hashable, ...]) -> None:
        line = self._table.lines[row]
        if self._options.skip_undeclared:
            self.skipped.append(line)
            return
        pairs = list(zip(self.levels, keys, strict=True))
        for levels, key in pairs:
            if key is _UNDECLARED:
                raw = self._table.columns[levels.name][row]
                shown = "empty" if raw in ("", metrics.ABSENT) else quote(wording.value(raw, None))
                why = f"{quote(levels.name)} is {shown}, and the stage has {levels.shown()}"
                break
        else:
            given = {levels.name: levels.by_key[key] for levels, key in pairs}
            why = f"no cell has {wording.levels(given, self._varied)}"
        self._problems.add("undeclared rows", line, f"undeclared row: {why}", _SKIP)


def no_column(table: Table, name: str, what: str, problems: Problems) -> Exception:
    others = wording.listed(list(map(quote, table.unused)), 12)
    fix = f"Add it, or rename one of {others}." if others else "Add it."
    return problems.fatal(table.header_line, f"no column is named {quote(name)}, {what}", fix)
