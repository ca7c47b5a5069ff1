"""The TUI's end of a process that answers its questions. Imports neither Textual nor the core."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledger.errors import LedgerError

if TYPE_CHECKING:
    import asyncio


class Link:
    """Questions are answered in order. The process starts when needed, and again if it died."""

    def __init__(self, folder: Path, *, niceness: int = 0) -> None:
        self._folder, self._niceness = folder, niceness
        self._process: subprocess.Popen[bytes] | None = None
        self._connection: Connection | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._waiting: deque[asyncio.Future[Any]] = deque()

    def start(self) -> Connection:
        if self._connection is None:
            ours, theirs = socket.socketpair()
            with theirs:
                arguments = [self._folder, theirs.fileno(), self._niceness]
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "ledger.tui.feed.answers", *map(str, arguments)],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
                    process_group=0,
                )
            self._connection = Connection(ours.detach())
        return self._connection

    async def ask(self, question: str, *arguments: Any) -> Any:
        """Call a method of `Answers`, by a name such as `watch.news`. Raises only LedgerError."""
        import asyncio

        connection = self.start()
        if self._loop is None:
            self._loop = asyncio.get_running_loop()
            self._loop.add_reader(connection.fileno(), self._receive, connection)
        answer = self._loop.create_future()
        self._waiting.append(answer)
        with suppress(OSError):  # it has died, as `_receive` is about to find
            connection.send((question, arguments))
        return await answer

    def close(self) -> None:
        if self._connection is None or self._process is None:
            return
        if self._loop is not None and not self._loop.is_closed():
            self._loop.remove_reader(self._connection.fileno())
        self._connection.close()
        self._process.kill()
        self._process.wait()
        self._connection = self._process = self._loop = None
        while self._waiting:
            self._settle(None, LedgerError("The process that reads the ledger ended. Try again."))

    def _receive(self, connection: Connection) -> None:
        try:
            self._settle(*connection.recv())
        except (EOFError, OSError):
            self.close()

    def _settle(self, result: Any, error: LedgerError | None) -> None:
        answer = self._waiting.popleft()
        if not answer.cancelled():
            answer.set_exception(error) if error else answer.set_result(result)


class Links:
    """Three, so that a long look never delays a glance, nor either of them an action."""

    def __init__(self, folder: Path) -> None:
        self.quick = Link(folder)
        self.slow = Link(folder, niceness=10)
        self.acting = Link(folder)

    def close(self) -> None:
        for link in (self.quick, self.slow, self.acting):
            link.close()
