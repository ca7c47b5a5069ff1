"""The process behind a `Link`: it opens the ledger and answers until the TUI hangs up."""

from __future__ import annotations

import gc
import os
import sys
import time
from functools import cached_property
from multiprocessing.connection import Connection
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from ledger import errors
from ledger.api import Ledger
from ledger.api.watch import Watch

if TYPE_CHECKING:
    from ledger.tui.feed.tiling import Tiler


class Answers:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.open(self._folder)

    @cached_property
    def watch(self) -> Watch:
        return Watch(self.ledger.registry)

    @cached_property
    def tiler(self) -> Tiler:
        from ledger.tui.feed.tiling import Tiler

        return Tiler(self.watch)

    def costed(self, question: str, *arguments: Any) -> tuple[Any, float]:
        """An answer with the processor time that it took, by which the TUI paces itself."""
        began = time.process_time()
        return attrgetter(question)(self)(*arguments), time.process_time() - began

    def to(self, question: str, arguments: tuple[Any, ...]) -> tuple[Any, Exception | None]:
        try:
            return attrgetter(question)(self)(*arguments), None
        except errors.LedgerError as error:
            # A subclass may live in a module that the TUI should not have to import.
            plain = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
            return None, plain(str(error))
        except OSError as error:
            return None, errors.BadInput(f"{error}. Check that path, its permissions and the disk.")
        except Exception as error:
            bug = f"This is a bug in ledger: {question}: {type(error).__name__}: {error}"
            return None, errors.LedgerError(bug)


def serve(folder: str, descriptor: int, niceness: int) -> None:
    os.nice(niceness)
    gc.set_threshold(100_000, 50, 100)  # rows hold no cycles, and there may be millions
    answers, connection = Answers(folder), Connection(descriptor)
    os.set_inheritable(descriptor, False)
    while True:
        try:
            connection.send(answers.to(*connection.recv()))
        except (EOFError, ConnectionError):
            return


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
