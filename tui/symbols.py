"""How states look. Each has its own symbol, so that none is told by colour alone."""

from __future__ import annotations

from collections.abc import Mapping

from ledger.canonical import Json
from ledger.tui.text import Line, Span

LOOKS: dict[str, Span] = {
    "ok": ("●", "good"),
    "retried": ("↻", "warn"),
    "running": ("▶", "live"),
    "nonfinite": ("∞", "odd"),
    "timeout": ("◷", "warn"),
    "failed": ("✗", "bad"),
    "requeued": ("◌", "warn"),
    "queued": ("·", "muted"),
    "finished": ("●", "good"),
    "crashed": ("✗", "bad"),
    "lost": ("✗", "bad"),
    "interrupted": ("◌", "warn"),
    "pass": ("✔", "good"),
    "fail": ("✗", "bad"),
    "complete": ("●", "good"),
    "incomplete": ("◔", "warn"),
    "waiting": ("·", "muted"),
    "blocked": ("■", "odd"),
    "abandoned": ("■", "odd"),
}
TROUBLE = ("failed", "nonfinite", "timeout", "requeued", "retried")
"""Worst first."""

_BAR = {"ok": "━", "nonfinite": "━", "timeout": "━", "failed": "╳", "running": "╍"}


def state(word: str, text: str | None = None) -> Span:
    symbol, ink = LOOKS.get(word, ("·", "muted"))
    return f"{symbol} {word if text is None else text}", ink


def verdict(stage: Json) -> Span:
    """Of a stage's status. Only a stored verdict is in capitals."""
    word = "waiting" if stage["state"] == "waiting" else stage["verdict"]
    if word in ("pass", "fail"):
        text, ink = state(word, word.upper())
        return text, f"{ink} bold"
    return state("running") if word == "incomplete" and stage["counts"]["running"] else state(word)


def progress(counts: Mapping[str, int], width: int) -> Line:
    """A stacked bar, in which even one cell of a million shows."""
    total = max(sum(counts.values()), 1)
    shares = {
        name: max(round(width * counts[name] / total), 1)
        for name in (*_BAR, "queued")
        if counts.get(name)
    } or {"queued": width}
    shares[max(shares, key=shares.__getitem__)] += width - sum(shares.values())
    return [
        (_BAR[name] * share, LOOKS[name][1]) if name in _BAR else ("─" * share, "faint")
        for name, share in shares.items()
    ]


def meter(share: float, width: int) -> Line:
    filled = round(min(max(share, 0), 1) * width)
    return [("━" * filled, "warn" if share > 0.9 else "live"), ("─" * (width - filled), "faint")]
