"""Every screen, against stored pictures."""

import hashlib

from support.watching import watching

from ledger.api import Ledger
from ledger.tui import themes


def files(project):
    found = sorted(path for path in project.path.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in found}


async def test_each_screen_fits_80_by_24_and_looking_writes_nothing(studied):
    before = files(studied)
    async with watching(studied, "seen") as tui:
        await tui.matches("overview")
        await tui.press("enter")
        await tui.matches("cells")
        await tui.press("m", "down", "enter")
        await tui.matches("cells-metric")
        await tui.press("exclamation_mark")
        await tui.sees("∞ nonfinite  score = nan  arm=[/x] seed=1")
        await tui.press("3")
        await tui.matches("gates")
        await tui.press("down", "enter")  # on a cell that breaks the first gate
        await tui.sees("[/x] [bold]<b>[/bold] \\x1b[31m seed 3", "score  9.75", "Attempt 1")
        await tui.press("c", "enter", "z")
        await tui.matches("cell")
        await tui.press("escape")
        await tui.sees("acc[clean]")
        await tui.press("4")
        await tui.sees("No claim is open")
        await tui.press("5", "slash")
        await tui.answer("verdict")
        await tui.sees("fail: keep_plain", '"caveats"', no="first claim")
        await tui.press("6")
        await tui.sees("are as frozen")
        await tui.press("question_mark")
        await tui.matches("help")
    assert files(studied) == before


async def test_provisional_values_never_look_passed_and_a_blind_stage_shows_none(studied):
    async with watching(studied, "next/open", size=(120, 34)) as tui:
        await tui.sees("so far 12.875")
        await tui.matches("overview-large")
        await tui.press("3")
        await tui.sees("PROVISIONAL", "so far 12.875 > 5", no="✔")
        green = themes.style("good", "dark", False).color
        assert all(style.color != green for style in tui.styles("12.8") + tui.styles("◆"))

        await tui.press("right_square_bracket")
        await tui.sees("BLIND", "secret", no="14.8")
        await tui.press("2")
        await tui.sees("2 ok", "1 failed", no="score")
        await tui.press("m")
        await tui.sees("No metric is shown")
        await tui.press("enter")
        await tui.until(lambda: tui.text.count("Hidden: the stage is blind") == 2)
        assert "14.7" not in tui.text and "seed 11" not in tui.text


async def test_mouse_palette_filter_and_theme(studied):
    async with watching(studied, "next/open", size=(100, 30)) as tui:
        await tui.click("main")
        await tui.sees("Gates · seen/main")
        await tui.click("2 Cells")
        await tui.click("∞   ∞")
        await tui.sees("nonfinite  arm=[/x] seed=1")
        await tui.press("a", "up", "enter")
        await tui.sees("Cells · seed × arm")
        await tui.press("slash")
        await tui.answer("colour=red")
        await tui.sees("no axis 'colour'")
        await tui.press("slash")
        await tui.answer("diverged")
        await tui.sees("2 nonfinite", "/diverged", no="● ")
        await tui.press("escape")
        await tui.sees("10 ok")

        (dark,) = tui.styles("10 ok")
        await tui.press("t")
        await tui.until(lambda: tui.styles("10 ok")[0].bgcolor != dark.bgcolor)
        await tui.press("y")
        assert tui.app.clipboard == studied.api.receipt()
        await tui.press("ctrl+p", *"blind")
        await tui.sees("Stage next/blind")
        await tui.press("enter")
        await tui.sees("next/blind  ◔ incomplete")


async def test_an_empty_ledger_says_what_to_do_then_fills_in(project):
    with Ledger.open(project.path, create=True) as ledger:
        async with watching(project) as tui:
            await tui.matches("empty")
            await tui.press(*"23456", "right_square_bracket", "n")
            await tui.sees("Nothing is frozen.")
            ledger.freeze(project.path / project.study(command="true"))
            await tui.press("1")
            await tui.sees("study", "0/3", "PROVISIONAL")


async def test_a_mistyped_name_ends_it_with_the_reason(studied):
    async with watching(studied, "sene") as tui:
        assert "no 'sene'" in str(tui.app.return_value)
