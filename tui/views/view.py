"""What all views share: they fetch in `look`, and paint what they know in `draw`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, cast

from textual.widget import Widget

from ledger.tui.chrome import Hint
from ledger.tui.scene import Scene

if TYPE_CHECKING:
    from ledger.tui.app import LedgerApp

WIDE = 110  # from this width on, views show more

FILTER: Hint = ("/", "filter", "slash")
STAGES: Hint = ("[ ]", "stage", "right_square_bracket")
BACK: Hint = ("esc", "back", "escape")


class View(Widget):
    HINTS: ClassVar[list[Hint]] = []
    ABOUT_A_STAGE: ClassVar[bool] = False
    FILTER_HINT: ClassVar[str] = "words to look for"

    def __init__(self, name: str) -> None:
        super().__init__(id=name)
        self.filter = ""
        self._looking = self._stale = False

    @property
    def hub(self) -> LedgerApp:
        return cast("LedgerApp", self.app)

    @property
    def scene(self) -> Scene:
        return self.hub.scene

    @property
    def restless(self) -> float | None:
        """The seconds after which to look again although the ledger has no news."""
        return None

    async def ask(self, question: str, *arguments: Any) -> Any:
        return await self.hub.links.quick.ask(question, *arguments)

    async def look(self) -> None:
        """Fetch what the scene does not hold."""

    def draw(self) -> None:
        raise NotImplementedError

    def back(self) -> bool:
        """Undo a step taken within the view, if there was one."""
        return False

    def cell_in_hand(self) -> tuple[str, int] | None:
        """The stage and index of the one cell that an action would be about."""
        return None

    def freshen(self) -> None:
        """Draw now, then look and draw again. Calls that come meanwhile make one more look."""
        self.draw()
        self._stale = True
        if not self._looking:
            self._looking = True
            self.run_worker(self._catch_up)  # type: ignore[arg-type]

    async def _catch_up(self) -> None:
        try:
            while self._stale and self.display:
                self._stale = False
                with self.hub.reporting("view"):
                    await self.look()
                self.draw()
        finally:
            self._looking = False
