"""What a person may do from the TUI. Each is one call of `Ledger`, so the CLI's rules apply."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledger import wording
from ledger.canonical import Json
from ledger.errors import LedgerError, Refused, VerificationFailed
from ledger.tui.dialogs import Dialog, Notice, Picker, Question
from ledger.tui.text import paragraph

if TYPE_CHECKING:
    from ledger.tui.app import LedgerApp

_REASON = "The reason, which goes on record"


class _Cancelled(Exception):
    pass


class Actions:
    def __init__(self, app: LedgerApp) -> None:
        self._app, self._scene = app, app.scene

    async def run(self, name: str) -> None:
        """Ask what the action needs, do it, and show how that went."""
        stage = self._scene.stage
        if self._scene.busy or (stage is None and name != "verify"):
            self._app.tell(f"Still {self._scene.busy.lower()}." if stage else "Nothing is frozen.")
            return
        try:
            title, text, mood = "Done", await getattr(self, f"_{name}")(stage), "good"
        except _Cancelled:
            return
        except LedgerError as error:
            titles = {Refused: "✗ REFUSED", VerificationFailed: "✗ VERIFICATION FAILED"}
            title, text, mood = titles.get(type(error), "Not done"), str(error), "bad"
        self._app.push_screen(Notice(title, lambda width: paragraph(text, width), mood))

    async def _answer(self, dialog: Dialog) -> str:
        answer = await self._app.push_screen_wait(dialog)
        if answer is None:
            raise _Cancelled
        return answer

    async def _ask(
        self, title: str, text: str, hint: str, value: str = "", *, needed: bool = True
    ) -> str:
        self._app.links.acting.start()  # so that it is ready by the time the answer is typed
        return await self._answer(Question(title, text, hint, value, needed))

    async def _which(self, title: str, options: dict[str, str], first: str | None = None) -> str:
        if len(options) == 1:
            return next(iter(options))
        return await self._answer(Picker(title, options, first))

    async def _call(self, doing: str, method: str, *arguments: Any) -> Json:
        self._scene.busy = doing
        self._app.freshen()
        try:
            done: Json = await self._app.links.acting.ask(f"ledger.{method}", *arguments)
        finally:
            self._app.links.acting.close()  # it may now hold every cell of a large stage
            self._scene.busy = ""
            self._app.freshen()
        return done

    async def _freeze(self, stage: Json) -> str:
        files = {each["name"]: each["file"] for each in self._scene.protocols if each["file"]}
        own = stage["protocol"]["name"]
        names = [name for name in self._scene.changes or [own] if name in files]
        if not names:
            raise LedgerError(f"{own} holds only imported results, so it has no file to freeze.")
        name = await self._which("Freeze which?", {name: files[name] for name in names}, own)
        text = (
            f"Freeze {files[name]} with its code, prose and inputs as they are now?\n\nA stage "
            "that has yielded a metric cannot change. Trying to is refused, and goes on record."
        )
        keys = "enter: freeze  esc: cancel"
        await self._answer(Notice(f"Freeze {name}", lambda room: paragraph(text, room), keys=keys))
        frozen = await self._call("Freezing", "freeze", self._app.home.project / files[name])
        if not frozen["changed"]:
            return "\n".join([f"{name} is frozen already; nothing changed.", *frozen["remarks"]])
        lines = [f"Froze {frozen['protocol']}, version {frozen['version']}."]
        for each in frozen["stages"]:
            if each["change"]:
                lines.append(f"  {each['name']}: {each['change']}")
                lines += [f"    {difference}" for difference in each["differences"][:10]]
        receipt = f"\nSend this receipt to someone now (y copies it):\n{frozen['receipt']}"
        return "\n".join([*lines, *frozen["remarks"], receipt])

    async def _retry(self, stage: Json) -> str:
        target = stage["title"]
        what = f"the failed cells of {target}"
        if place := self._app.view.cell_in_hand():
            cell = await self._app.links.quick.ask("watch.cell", *place)
            target = cell["id"]
            what = f"cell {wording.short(target)}, {wording.levels(cell['params'], cell['axes'])}"
        text = f"Requeue {what}?\n\nA cell that has a record never runs again."
        done = await self._call(
            "Retrying", "retry", target, await self._ask("Retry", text, _REASON)
        )
        if not done["requeued"]:
            return "No cell there has failed; nothing changed."
        return f"Requeued {wording.counted(done['requeued'], 'cell')}. Next: ledger worker"

    async def _note(self, stage: Json) -> str:
        text = f"A remark on {stage['title']}. It stays for good, and shows with the verdict."
        note = await self._ask("Note", text, "What happened")
        done = await self._call("Noting", "note", stage["title"], note)
        return f"Noted, as {wording.short(done['id'])}."

    async def _close(self, stage: Json) -> str:
        protocol = stage["protocol"]["name"]
        options = {protocol: f"all of {protocol}"}
        if sum(each["protocol"]["name"] == protocol for each in self._scene.stages.values()) > 1:
            options = {stage["title"]: f"only {stage['title']}"} | options
        name = await self._which("Close which?", options)
        text = f"Stop {name} early, for good?\n\nWhat is unfinished stays, as abandoned."
        done = await self._call("Closing", "close", name, await self._ask("Close", text, _REASON))
        if not done["abandoned"]:
            return f"{name} was closed already; nothing changed."
        return f"Abandoned {', '.join(done['abandoned'])}."

    async def _verify(self, _: Json | None) -> str:
        text = (
            "Check every row, hash and verdict.\n\nOnly a receipt that was kept elsewhere can show "
            "that the chain was not cut short or rebuilt."
        )
        receipt = await self._ask("Verify", text, "A receipt N:HASH, or nothing", needed=False)
        try:
            done = await self._call("Verifying", "verify", receipt or None)
        except VerificationFailed:
            self._scene.verified = False, ""
            raise
        else:
            self._scene.verified = True, done["receipt"]
        finally:
            self._app.freshen()
        held = "The ledger verifies" + (", and leads on from that receipt." if receipt else ".")
        return "\n".join([held, *done["remarks"], f"\nReceipt:\n{done['receipt']}"])

    async def _export(self, stage: Json) -> str:
        name = stage["protocol"]["name"]
        text = f"Write the audit bundle of {name} into this new folder, or .zip file:"
        usual = str(self._app.home.project.parent / f"{name}-audit")  # not among the frozen code
        folder = Path(await self._ask("Export", text, "A folder", usual)).expanduser().absolute()
        done = await self._call("Exporting", "export", name, folder)
        wrote = f"Wrote {folder}: {wording.counted(done['files'], 'file')}."
        advice = "A reviewer opens report.html in it, and checks it with `ledger verify DIR`."
        return "\n".join([wrote, *done["remarks"], advice])
