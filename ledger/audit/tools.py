"""Running `openssl` and `ssh-keygen`, which do all the cryptography of attestations."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledger.errors import BadInput


class ToolMissing(BadInput):
    pass


class Rejected(Exception):
    """The tool said no, in these words."""


def run(*command: str | Path, given: bytes = b"") -> bytes:
    try:
        done = subprocess.run(command, input=given, capture_output=True)
    except FileNotFoundError:
        raise ToolMissing(f"this needs the program {command[0]}: install it") from None
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Rejected(last or f"{command[0]} exited with status {done.returncode}")
    return done.stdout


@contextmanager
def as_file(data: bytes) -> Iterator[str]:
    with tempfile.NamedTemporaryFile(prefix="ledger-proof-") as file:
        file.write(data)
        file.flush()
        yield file.name
