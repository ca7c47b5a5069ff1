"""A local executor's process: tickets on standard input, answers on standard output."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from pathlib import Path
from typing import Any

from ledger.errors import LedgerError, Stopped
from ledger.execution.attempt import Stop
from ledger.execution.executor import Executor
from ledger.store.layout import Layout


class _StopWithWorker(Stop):
    def __init__(self, worker: int) -> None:
        self._worker = worker

    def check(self) -> str | None:
        if self.outcome is None and os.getppid() != self._worker:
            self.outcome = "lost"
        return self.outcome


def main(folder: str, name: str, worker: str, lock: str) -> None:
    stop = _StopWithWorker(int(worker))
    executor = Executor(Layout(Path(folder)), name, stop, held=[int(lock)])
    with contextlib.closing(executor), contextlib.suppress(BrokenPipeError):
        for line in sys.stdin.buffer:
            if not line.endswith(b"\n"):  # the worker died while sending it
                break
            request = json.loads(line)
            answer: Any
            try:
                if "probe" in request:
                    answer = {"error": executor.probe(request["probe"])}
                else:
                    answer = executor.run(request)
            except LedgerError as error:
                answer = {"fault": (error.exit_code, str(error))}
            except OSError as error:
                answer = {"fault": (Stopped.exit_code, f"Cannot write under {folder}: {error}.")}
            answer["last"] = "fault" in answer or stop.check() is not None
            data = f"{json.dumps(answer)}\n".encode()
            while data:
                data = data[os.write(1, data) :]
            if answer["last"]:
                break


if __name__ == "__main__":
    gc.freeze()  # no search for cycles need visit the imports, least of all at exit
    main(*sys.argv[1:])
