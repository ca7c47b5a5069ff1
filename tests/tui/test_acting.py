"""Actions go through the same rules as the command line."""

import shutil

from support.watching import watching


async def test_a_moved_threshold_is_flagged_refused_and_recorded(studied):
    async with watching(studied, "next") as tui:
        await tui.press("6")
        await tui.sees("are as frozen")
        studied.edit("seen.yaml", "gain > 0", "gain > -2")
        await tui.matches("changes")
        await tui.press("f")
        await tui.sees("Freeze seen.yaml")
        await tui.press("enter")
        await tui.sees("REFUSED", "all(gain > 0) -> all(gain > -2)", "ledger init --follows")
        (refusal,) = studied.rows("refusal")
        assert refusal["body"]["request"] == "freeze"
        await tui.press("escape", "5")
        await tui.sees("✗ REFUSED", "Refused to freeze", "History ✗1")

        studied.edit("seen.yaml", "gain > -2", "gain > 0")
        await tui.sees(no="Changed since the freeze")
        studied.edit("train.py", "seed / 4", "seed / 2")
        await tui.press("6", "slash")
        await tui.answer("train")
        await tui.sees("code: changed train.py", "seed / 4", "seed / 2")


async def test_retry_note_and_close(studied):
    async with watching(studied, "next/open", size=(80, 36)) as tui:
        await tui.press("2")
        await tui.sees("● ok  seed=11")
        await tui.press("r")
        await tui.answer("I did not like it")
        await tui.sees("REFUSED", "has a record")
        assert studied.rows("refusal")[0]["body"]["given_reason"] == "I did not like it"

        await tui.press("escape", "exclamation_mark", "enter")
        await tui.sees("✗ failed", "RuntimeError: out of [memory]")
        await tui.press("r")
        await tui.answer("more memory")
        await tui.sees("Requeued 1 cell")
        await tui.press("escape", "escape")
        await tui.sees("◌ 1 requeued")

        await tui.press("n")
        await tui.answer("[b]noted[/x]")
        await tui.sees("Noted")
        await tui.press("escape", "x")
        await tui.sees("only next/open")
        await tui.press("enter")
        await tui.answer("enough")
        await tui.sees("Abandoned next/open.")
        await tui.press("escape", "3")
        await tui.sees("■ abandoned", "[b]noted[/x]")


async def test_export_verify_and_a_chain_that_shrinks(studied):
    database, backup = studied.path / ".ledger/ledger.db", studied.outside / "backup.db"
    shutil.copyfile(database, backup)
    kept = studied.api.note("seen", "this row will vanish")["receipt"]
    async with watching(studied, "seen") as tui:
        await tui.press("e")
        await tui.answer(str(studied.outside / "bundle"))
        await tui.sees("Wrote")
        assert (studied.outside / "bundle" / "report.html").exists()
        await tui.press("escape", "v")
        await tui.answer(kept)
        await tui.sees("The ledger verifies")
        await tui.press("escape")
        await tui.sees("✔ verified")

        with database.open("r+b") as file:  # the same pages, so no read meets a short file
            file.write(backup.read_bytes())
        await tui.sees("The chain was cut or rewritten", no="✔ verified")
        await tui.press("v")
        await tui.answer(kept)
        await tui.sees("VERIFICATION FAILED")
