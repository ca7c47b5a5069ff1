"""The lines around every view: tabs, the stage in hand, the banner, and key hints."""

from __future__ import annotations

from collections.abc import Sequence

from ledger import wording
from ledger.state.phrases import counts_text, records_in
from ledger.tui import symbols
from ledger.tui.scene import Scene
from ledger.tui.text import Line, apart, fit, joined, length

TABS = ("overview", "cells", "gates", "workers", "history", "changes")

Hint = tuple[str, str, str]
"""A key as it is shown, what it does, and its name for Textual."""


def tabs(scene: Scene, current: str, width: int) -> Line:
    refusals = sum(row["kind"] == "refusal" for row in scene.history)
    badges = {
        "history": (f"✗{refusals} " if refusals else "", "bad"),
        "changes": ("! " if scene.changes else "", "warn"),
    }
    line: Line = [(" ledger ", "accent bold")]
    for number, name in enumerate(TABS, 1):
        ground = "solid-accent bold" if name == current else ""
        link = f"{ground} @view('{name}')"
        badge, ink = badges.get(name, ("", ""))
        line += [
            (f" {number} ", f"muted {link}"),
            (f"{name.capitalize()} ", link),
            (badge, f"{ink} bold {link}"),
        ]
    rows, _, head = scene.receipt.partition(":")
    receipt: Line = [(f"{rows}:{wording.short(head)}… " if head else "", "muted @copy_receipt")]
    return apart(line, receipt, width) if length(line + receipt) < width else line


def context(scene: Scene, width: int) -> Line:
    if (stage := scene.stage) is None:
        return []
    left: Line = [(" ", ""), (stage["title"], "bold"), ("  ", ""), symbols.verdict(stage)]
    marks = [
        ("blind" if stage["blind"] else "", "warn"),
        ("NOT PREREGISTERED" if stage["imported"] else "", "bad bold"),
        (counts_text(stage) or stage["outcome"] or stage["reason"] or "", "muted"),
    ]
    bar = symbols.progress(stage["counts"], max(width // 6, 8))
    right = [*bar, (f" {records_in(stage):,}/{stage['cells']:,} ", "")]
    return apart([*left, ("  ", ""), *joined(marks)], right, width)


def banner(scene: Scene, width: int) -> Line:
    """The most pressing thing to know, if there is one."""
    if scene.trouble:
        text, ink, action = f"✗ {next(iter(scene.trouble.values()))}", "bad", "trouble"
        hint = "i: more"
    elif scene.busy:
        text, ink, action, hint = f"{scene.busy}…", "accent", "", ""
    elif scene.changes:
        first = next(iter(scene.changes.values()))["differences"][0]
        names = wording.listed(list(scene.changes), 2)
        text, ink, action = (
            f"! Changed since the freeze: {names} · {first}",
            "warn",
            "view('changes')",
        )
        hint = "6: the diff"
    else:
        return []
    look = "solid-bad" if ink == "bad" else f"{ink} on-{ink}"
    line = apart([(f" {text}", "bold")], [(f" {hint} ", "")], width)
    return [(text, f"{own} {look} @{action}") for text, own in line]


def hints(shown: Sequence[Hint], filter: str, width: int) -> Line:
    def line(key: str, what: str, name: str) -> Line:
        link = f"@simulate_key('{name}')"
        return [(f" {key} ", f"accent bold {link}"), (f"{what} ", f"muted {link}")]

    right = line("?", "help", "question_mark") + line("q", "quit", "q")
    left: Line = [(f" /{filter} ", "solid-warn @filter")] if filter else []
    for hint in shown:
        if length(left + line(*hint) + right) <= width:
            left += line(*hint)
    return fit(left, width - length(right)) + right
