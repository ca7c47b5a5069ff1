"""Lines of inked text. There is no markup anywhere, so users' text can only ever be text."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

from ledger.wording import printable

Span = tuple[str, str]
"""Some text and its ink: see `themes.style`."""
Line = list[Span]


class Row(NamedTuple):
    line: Line
    key: Hashable = None
    """What choosing it means. The cursor passes over a row without one."""


BLANK = Row([])


def clean(text: str) -> str:
    """Safe to show, on one line."""
    if text.isprintable():
        return text
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def length(line: Line) -> int:
    return sum(cell_len(clean(text)) for text, _ in line)


def clip(text: str, width: int) -> str:
    text = clean(text)
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - 1) + "…" if width > 0 else ""


def fit(line: Line, width: int, *, right: bool = False) -> Line:
    """Exactly so wide: padded, or cut with an ellipsis."""
    room = width - length(line)
    if room >= 0:
        return [(" " * room, ""), *line] if right else [*line, (" " * room, "")]
    kept: Line = []
    for span in line:
        if length([span]) >= width:
            return [*kept, (clip(span[0] + "  ", width), span[1])]
        kept.append(span)
        width -= length([span])
    return kept


def apart(left: Line, right: Line, width: int) -> Line:
    """At either end of a line. The left gives way."""
    return [*fit(left, width - length(right) - 1), (" ", ""), *right]


def joined(spans: Iterable[Span], separator: str = " · ") -> Line:
    pairs = ([(separator, "muted"), span] for span in spans if span[0])
    return [span for pair in pairs for span in pair][1:]


def folded(text: str, width: int) -> list[str]:
    """One line of a program's output, in pieces that fit."""
    text = clean(text.expandtabs())
    return [text] if cell_len(text) <= width else chop_cells(text, max(width, 2))


def wrapped(text: str, width: int) -> list[str]:
    lines = []
    for paragraph in text.split("\n"):
        words = clean(paragraph).lstrip(" ")
        indent = " " * min(len(clean(paragraph)) - len(words), width // 2)
        line = ""
        for word in words.split(" "):
            if line and cell_len(f"{indent}{line} {word}") > width:
                lines.append(indent + line)
                line = ""
            *whole, line = folded(f"{line} {word}" if line else word, width - len(indent))
            lines += [indent + piece for piece in whole]
        lines.append(indent + line)
    return lines


def paragraph(text: str, width: int, ink: str = "", lead: Sequence[Span] = ()) -> list[Row]:
    """Wrapped text that hangs from `lead`."""
    indent = length(list(lead))
    return [
        Row([*(lead if number == 0 else [(" " * indent, "")]), (line, ink)])
        for number, line in enumerate(wrapped(text, width - indent))
    ]


def heading(title: str) -> list[Row]:
    return [BLANK, Row([(title, "accent bold")])]


def facts(pairs: Sequence[tuple[str, str]], width: int, indent: str = "") -> list[Row]:
    """Names, with their values wrapped beside them."""
    widest = min(max((length([(name, "")]) for name, _ in pairs), default=0), width // 2)
    return [
        row
        for name, value in pairs
        for row in paragraph(
            value, width, lead=[(indent, ""), *fit([(name, "muted")], widest), ("  ", "")]
        )
    ]


def columns(
    table: Sequence[Sequence[Line]], width: int, *, right: Collection[int] = (), most: int = 32
) -> list[Line]:
    """Aligned columns. The last takes the room that is left, and an empty one takes none."""
    widths = [min(max(map(length, column)), most) for column in zip(*table, strict=True)]
    lines = []
    for *first, last in table:
        line: Line = []
        for number, (cell, room) in enumerate(zip(first, widths, strict=False)):
            if room:
                line += [*fit(cell, room, right=number in right), ("  ", "")]
        lines.append(fit(line + last, width))
    return lines


def titles(*names: str) -> list[Line]:
    return [[(name, "muted")] for name in names]


def matches(filter: str, *texts: str | None) -> bool:
    """Whether each word of a filter occurs in one of the texts."""
    held = " ".join(text or "" for text in texts).casefold()
    return all(word in held for word in filter.casefold().split())
