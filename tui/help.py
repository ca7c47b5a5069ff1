"""The help page."""

from __future__ import annotations

from ledger.tui import symbols
from ledger.tui.text import Row, heading, paragraph

KEYS = {
    "Everywhere": {
        "1 … 6": "overview, cells, gates, workers, history, changes",
        "↑ ↓ ← →": "move; also h j k l, Page Up and Down, g and G, and the mouse",
        "enter  esc": "open what is under the cursor; go back",
        "[  ]": "the previous or next stage",
        "/": "filter the view",
        "tab": "the next panel",
        "ctrl+p": "find any command or stage by name",
        "t  y  q": "light or dark; copy the receipt; quit",
    },
    "Actions, under the same rules as the command line": {
        "f": "freeze the protocol's file as it is now",
        "r": "retry the cell in hand, or else the stage's failed cells",
        "n  x": "put a note on record; close a stage or protocol early",
        "v  e": "verify the ledger; export an audit bundle",
    },
    "Cells": {
        "a  d  m": "choose the axis across, the axis down, or a metric to show",
        "!": "the next failed, diverged, capped or retried cell",
        "enter": "open a cell, or look inside a tile that holds several",
    },
    "One cell": {
        "[  ]  a": "the previous or next cell; an earlier attempt",
        "c  p": "compare curves along an axis; pin this curve, to see it beside others",
        "m  l  z": "choose the curve; log scale; zoom in on the curves, then the log",
    },
}
_MARKS = {
    "ok": "has a record",
    "retried": "has a record, after more than one attempt",
    "nonfinite": "diverged: a metric ended NaN or infinite",
    "timeout": "hit its wall cap",
    "running": "is being run now",
    "queued": "missing: has yet to run",
    "requeued": "missing: an attempt gave no record, and it will run again",
    "failed": "missing: crashed or was lost until its retries ran out",
}
_TILES = {
    "▁ ▄ ▇": "several cells, some with records; any trouble among them shows instead",
    "~1.5": "a mean of only some of a tile's cells",
}


def rows(width: int) -> list[Row]:
    def entry(name: str, ink: str, text: str) -> list[Row]:
        return paragraph(text, width, "", [(f"{name:<14}", ink)])

    found = []
    for title, keys in KEYS.items():
        found += heading(title)
        found += [row for key, text in keys.items() for row in entry(key, "bold", text)]
    found += heading("Symbols")
    found += [row for mark, text in _MARKS.items() for row in entry(*symbols.state(mark), text)]
    found += [row for face, text in _TILES.items() for row in entry(face, "good", text)]
    return found[1:]
