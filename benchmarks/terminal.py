"""A program in a pseudo-terminal, timed by what it draws. Linux only."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from pathlib import Path

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$]*[a-zA-Z]")


class Terminal:
    def __init__(self, *command: object, cwd: Path) -> None:
        self._end, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
        self._began = time.perf_counter()
        self._process = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            env=os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.wait()
        os.close(self._end)

    def until(self, pattern: str, patience: float = 120) -> float:
        """The seconds until new output matches."""
        began, seen = time.perf_counter(), b""
        while not re.search(pattern, _ESCAPES.sub(b"", seen).decode(errors="replace")):
            if not select.select([self._end], [], [], patience)[0]:
                raise TimeoutError(pattern)
            seen = seen[-100_000:] + os.read(self._end, 2**16)
        return time.perf_counter() - began

    def from_launch(self, pattern: str) -> float:
        self.until(pattern)
        return time.perf_counter() - self._began

    def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._end], [], [], left)[0]:
                os.read(self._end, 2**16)

    def press(self, key: str, pattern: str) -> float:
        self.drain(0.25)
        os.write(self._end, key.encode())
        return self.until(pattern)

    def load(self, seconds: float) -> float:
        """The share of a core that it takes over so long."""
        before = self.processor_seconds()
        self.drain(seconds)
        return (self.processor_seconds() - before) / seconds

    def settle(self) -> None:
        """Until it has finished whatever it was reading."""
        while self.load(3) > 0.03:
            pass

    def processor_seconds(self) -> float:
        files = (file for each in self._family() for file in each.glob("task/*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    def peak_bytes(self) -> int:
        statuses = ((each / "status").read_text() for each in self._family())
        return 1024 * sum(int(text.partition("VmHWM:")[2].split()[0]) for text in statuses)

    def _family(self) -> list[Path]:
        """The program and the processes that read for it."""
        pid = str(self._process.pid)
        children = Path("/proc", pid, "task", pid, "children").read_text().split()
        return [Path("/proc", each) for each in [pid, *children]]
