"""The real TUI, with its reading processes, driven by Textual's pilot."""

import asyncio
import os
import re
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path

from ledger.store.layout import Layout
from ledger.tui.app import LedgerApp
from ledger.tui.feed.link import Links

SNAPSHOTS = Path(__file__).parents[1] / "tui" / "snapshots"
_PATIENCE = 60
# What differs from run to run: hashes, and the length of the chain.
_PASSING = re.compile(r"(\d+:)?[0-9a-f]{12,64}|[\d,]+ rows")


class Watcher:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.press = app, pilot, pilot.press

    def _strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self._strips())

    def styles(self, text):
        """Of each piece of the screen that holds this text."""
        return [piece.style for strip in self._strips() for piece in strip if text in piece.text]

    async def until(self, condition):
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"The screen never got there:\n{self.text}"
            await asyncio.sleep(0.1)

    async def sees(self, *texts, no=None):
        def shown():
            screen = self.text
            return all(text in screen for text in texts) and not (no and no in screen)

        await self.until(shown)

    async def answer(self, text):
        """Type into the box that is opening, and enter it."""
        await self.until(lambda: hasattr(self.app.focused, "value"))
        self.app.focused.value = text
        await self.press("enter")

    async def click(self, text):
        await self.sees(text)
        y, line = next(pair for pair in enumerate(self.text.split("\n")) if text in pair[1])
        await self.pilot.click(offset=(line.index(text), y))

    async def matches(self, name):
        """Wait for the stored picture. LEDGER_UPDATE_SNAPSHOTS=1 stores it anew, to be reviewed."""
        file = SNAPSHOTS / f"{name}.txt"
        if os.environ.get("LEDGER_UPDATE_SNAPSHOTS"):
            await asyncio.sleep(3)
            file.write_text(self._lasting(), "utf-8")
        await self.until(lambda: self._lasting() == file.read_text("utf-8"))

    def _lasting(self):
        lines = []
        for line in self.text.split("\n"):
            masked = _PASSING.sub("#", line)
            lines.append(line if masked == line else re.sub(" {2,}", "  ", masked))
        return "\n".join(lines) + "\n"


@asynccontextmanager
async def watching(project, name=None, size=(80, 24), theme="dark"):
    home = Layout.find(project.path)
    with closing(Links(home.folder)) as links:
        app = LedgerApp(home, links, name, theme)
        async with app.run_test(size=size, notifications=True) as pilot:
            watcher = Watcher(app, pilot)
            await watcher.until(lambda: app.scene.receipt or app.return_value)
            yield watcher
