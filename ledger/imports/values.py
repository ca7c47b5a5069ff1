"""From a column of text to a metric's values. What could be read two ways is a fault."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from ledger import metrics
from ledger.imports import spelling
from ledger.imports.options import ImportOptions
from ledger.imports.problems import Problems
from ledger.imports.tables import Table
from ledger.protocol.faults import Mistake, quote


def marks_shown(texts: Iterable[str]) -> dict[str, str]:
    """The decimal marks that some value can only be read with, each with the first such value."""
    shown: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        if "," in text or ("point" not in shown and "." in text):
            found = spelling.readings(spelling.bare(text))
            if len(found) == 1:
                shown.setdefault(next(iter(found)), text)
    return shown


class ValueReader:
    def __init__(
        self, table: Table, numeric: Iterable[str], options: ImportOptions, problems: Problems
    ) -> None:
        """`numeric` are the columns that may tell which decimal mark the file uses."""
        self._table, self._options, self._problems = table, options, problems
        self._shown = {
            name: marks_shown(table.columns[name]) if table.delimiter else {} for name in numeric
        }
        self._in_file = {mark for shown in self._shown.values() for mark in shown}

    def column(self, name: str, rows: list[int], *, as_text: bool = False) -> list[Any]:
        """The values in these rows."""
        column, lines = self._table.columns[name], self._table.lines
        values: list[Any] = []
        for row in rows:
            try:
                values.append(self._value(name, column[row], as_text))
            except Mistake as mistake:
                kind = f"such values of {quote(name)}"
                self._problems.add(kind, lines[row], mistake.message, mistake.suggestion)
                values.append(None)
        if not as_text:
            self._check_alike(name, rows, values)
        if self._table.delimiter and any(isinstance(value, str) for value in values):
            # Among other words, `none` is a word too.
            words = (column[row].strip() for row in rows)
            return [w if w.lower() == "none" else it for w, it in zip(words, values, strict=True)]
        return values

    def _value(self, name: str, raw: Any, as_text: bool) -> Any:
        if raw is metrics.ABSENT:
            fix = "Add it, with null if it is not available."
            raise Mistake(f"the row has no {quote(name)}", fix)
        if self._table.delimiter is None:
            if isinstance(raw, str) and not as_text and spelling.readings(raw.strip()):
                fix = f"Remove its quotes, or give --text {name}."
                raise Mistake(f"{quote(name)} is the text {quote(raw)}, not a number", fix)
            return raw
        if as_text:
            return raw.strip() or None
        text = spelling.bare(raw)
        if found := spelling.readings(text):
            return self._number(name, text, found)
        word = text.lower()
        if not word:
            return math.nan if self._options.empty == "nan" else None
        if word in spelling.NULLS:
            return None
        for known in (spelling.NONFINITE, spelling.TRUTHS):
            if word in known:
                return known[word]
        if (inner := spelling.container(text)) is not None:
            return inner
        if not text[0].isalpha():
            raise Mistake(f"{quote(name)} is {quote(text)}, which is not a number", _mend(name))
        return raw.strip()

    def _number(self, name: str, text: str, found: dict[str, str]) -> int | float:
        subject = f"{quote(name)} is {quote(text)}"
        mark, shown = self._options.decimal, self._shown[name]
        if len(found) == 2 and found["point"] == found["comma"]:
            spelled = found["point"]
        elif mark is not None:
            if mark not in found:
                raise Mistake(f"{subject}, but --decimal is {mark}", "Correct one or the other.")
            spelled = found[mark]
        elif len(found) == 1:
            ((own, spelled),) = found.items()
            first, example = next(iter(shown.items()))
            if own != first:
                fix = "Use one decimal mark in the whole column."
                raise Mistake(f"{subject}, but {quote(example)} has a decimal {first}", fix)
        elif (inferred := self._mark_of(name, text)) is not None:
            spelled = found[inferred]
        else:
            either = " or ".join(f"--decimal {mark} for {it}" for mark, it in found.items())
            raise Mistake(f"{subject}, which can be read two ways", f"Give {either}.")
        if text.endswith("%"):
            fraction = spelling.hundredth(spelled)
            if self._options.percent is None:
                raise Mistake(
                    f"{subject}, and gates read plain numbers",
                    f"Give --percent points for {spelled} or "
                    f"--percent fraction for {float(fraction)}, whichever the gates expect.",
                )
            spelled = fraction if self._options.percent == "fraction" else spelled
        if spelling.overflows(value := spelling.number(spelled)):
            raise Mistake(f"{subject}, which is too large", "Write inf if it is infinite.")
        return value

    def _mark_of(self, name: str, text: str) -> str | None:
        """The decimal mark for a value such as 1.234 or 1,234, if the file settles it."""
        own = "point" if "." in text else "comma"
        if shown := self._shown[name]:
            # Among 0.5 and 0.25, a lone 1,234 may be a slip rather than a thousand.
            (mark, example), *others = shown.items()
            has_thousands = spelling.MARKS[own] in example
            return mark if not others and (mark == own or has_thousands) else None
        if self._in_file:
            return next(iter(self._in_file)) if len(self._in_file) == 1 else None
        return own if own == "point" and self._table.delimiter == "," else None

    def _check_alike(self, name: str, rows: list[int], values: list[Any]) -> None:
        """A word among numbers is a remark or a slip, and must not become a failed gate."""
        if not any(type(value) in (int, float) and value == value for value in values):
            return
        for row, value in zip(rows, values, strict=True):
            if isinstance(value, str):
                message = f"{quote(name)} is the text {quote(value)}, but a number in other rows"
                kind, line = f"such values of {quote(name)}", self._table.lines[row]
                self._problems.add(kind, line, message, _mend(name))


def _mend(name: str) -> str:
    return (
        "Write a plain number, NaN for a run that diverged, or null where there is no value. "
        f"If the whole column is text, give --text {name}."
    )
