"""A worker's hold on one executor process."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from ledger import errors
from ledger.execution import locks
from ledger.execution.executor import STOP_SIGNALS
from ledger.store.layout import Layout


class LocalExecutor:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.name, lock = locks.take(layout, "executor")
        arguments = [str(layout.folder), self.name, str(os.getpid()), str(lock)]
        # Inherited, and lifted once it can stop in order: its start takes a while.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                # -P: a project's own `ledger/` or `select.py` must not shadow ours.
                [sys.executable, "-P", "-m", "ledger.execution.serving", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[lock],
                start_new_session=True,  # Ctrl-C reaches the worker alone, which stops it in order
            )
        finally:
            os.close(lock)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._answers = self._process.stdin, self._process.stdout

    def fileno(self) -> int:
        return self._answers.fileno()

    @property
    def alive(self) -> bool:
        """Also in others' eyes: without its lock file, its claims would count as dead."""
        return self._process.poll() is None and locks.is_held(self._layout, self.name)

    def send(self, request: Mapping[str, Any]) -> None:
        with contextlib.suppress(BrokenPipeError):  # `answer` will tell
            self._requests.write(f"{json.dumps(request)}\n".encode())
            self._requests.flush()

    def answer(self) -> Any:
        """Waits for it. None if the executor was killed."""
        line = self._answers.readline()
        if line.endswith(b"\n"):
            return json.loads(line)
        if self._process.wait() > 0:
            raise errors.LedgerError("An executor failed, as shown above. This is a bug in ledger.")
        return None

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def kill(self) -> None:
        self._process.kill()

    def dismiss(self) -> None:
        """Let it end once it is idle."""
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()

    def close(self) -> None:
        self.dismiss()
        self._answers.close()
        self._process.wait()
        if not (self._layout.scratch / self.name).exists():  # else the collector has work to do
            locks.remove(self._layout, self.name)


def fault_of(answer: Any) -> errors.LedgerError | None:
    """The error that an executor reported, as the exception that it was."""
    if answer is None or "fault" not in answer:
        return None
    code, message = answer["fault"]
    kinds = {kind.exit_code: kind for kind in errors.LedgerError.__subclasses__()}
    return kinds.get(code, errors.LedgerError)(message)
