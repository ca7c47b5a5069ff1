"""The two themes, and how an ink such as "bad bold on-bad" becomes a style in either."""

from __future__ import annotations

from functools import cache

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

HEAT_STEPS = 16
SERIES = ("accent", "warn", "good", "odd", "live", "bad")

_NAMES = "paper bar text muted faint accent good bad warn odd live cold hot"
_COLOURS = {
    "dark": "#12151c #1e2330 #d8dee9 #8d97ab #4a5469 #7aa7ff #62d196 #ff6b7a #f2c14e #cf8ffa"
    " #4fd6e6 #1b2547 #2b8a86",
    "light": "#fbfaf7 #ebe9e2 #23272f #636a78 #adb1ba #2559c7 #17794a #c4263a #946200 #8a3bc2"
    " #0a7686 #eef1fb #7fd0c2",
}
_PALETTES = {
    theme: dict(zip(_NAMES.split(), colours.split(), strict=True))
    for theme, colours in _COLOURS.items()
}
_TINT = 0.2


def themes() -> list[Theme]:
    return [
        Theme(
            name=name,
            dark=name == "dark",
            primary=palette["accent"],
            accent=palette["accent"],
            success=palette["good"],
            warning=palette["warn"],
            error=palette["bad"],
            foreground=palette["text"],
            background=palette["paper"],
            surface=palette["bar"],
            panel=palette["bar"],
            variables={"muted": palette["muted"], "faint": palette["faint"]},
        )
        for name, palette in _PALETTES.items()
    ]


@cache
def style(ink: str, theme: str, colourless: bool) -> Style:
    """Later words win. `on-X` tints the ground, `solid-X` fills it, and `@action` is a link.

    `loud-X` is `solid-X` where there is colour; without it, only the cursor should be inverted.
    """
    words = ink.split()
    if colourless:
        inverted = any(word.startswith("solid-") for word in words)
        return Style(bold="bold" in words, dim="faint" in words, reverse=inverted)
    palette = _PALETTES[theme]
    colour, ground = palette["text"], palette["paper"]
    for word in words:
        kind, _, name = word.partition("-")
        if word == "on-bar":
            ground = palette["bar"]
        elif kind == "on":
            ground = _mix(palette["paper"], palette[name], _TINT)
        elif kind in ("solid", "loud"):
            colour, ground = palette["paper"], palette[name]
        elif kind == "heat":
            ground = _mix(palette["cold"], palette["hot"], int(name) / HEAT_STEPS)
        elif word in palette:
            colour = palette[word]
    return Style(color=colour, bgcolor=ground, bold="bold" in words)


def _mix(start: str, end: str, share: float) -> str:
    return Color.parse(start).blend(Color.parse(end), share).hex
