"""The child's end of its two pipes: jobs come in, and messages go out, as lines of JSON."""

from __future__ import annotations

import _thread
import json
import os
from collections.abc import Mapping
from typing import Any

_ERROR_CHARACTERS = 8_000
_SMALL_BYTES = 448  # most jobs fit, and Python has room for so few on a page that is in use


class Unrecordable(Exception):
    """What a runner gave cannot be recorded. The message says it all, without a traceback."""


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's and torch's scalars and arrays
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a {type(value).__name__} is not a number, text, list or mapping")


_decode = json.JSONDecoder().scan_once  # type: ignore[attr-defined]
# The encoder that `json.dumps` would build anew at each call. A cycle ends in a RecursionError.
_pieces = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, _plain, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, True
)


def _encode(message: Any) -> str:
    return "".join(_pieces(message, 0))


class Channel:
    def __init__(self, jobs: int, messages: int) -> None:
        self._jobs = jobs
        self._messages = messages
        self._lock = _thread.RLock()  # a signal handler may report

    def next_job(self) -> Any:
        """None once the executor is gone. It sends one job at a time, so none is read too soon."""
        line = b""
        while not line.endswith(b"\n"):
            more = os.read(self._jobs, 2**16 if line else _SMALL_BYTES)
            if not more:
                return None
            line += more
        return _decode(line.decode(), 0)[0]

    def send(self, *message: Any) -> None:
        self._write(_encode(message))

    def send_exit(self, code: int, peak: int) -> None:
        self._write(f'["exit",{code},{peak}]')

    def send_values(self, what: str, limit: int, *message: Any) -> None:
        """Send a message that holds the runner's own values."""
        try:
            text = _encode(message)
        except (TypeError, ValueError, RecursionError) as error:
            raise Unrecordable(f"{what} cannot be stored as JSON: {error}.") from None
        if len(text) > limit:
            raise Unrecordable(
                f"{what} takes {len(text):,} bytes, and the limit is {limit:,}. "
                "Write large data to a file in `cell.dir`."
            )
        self._write(text)

    def send_error(self, error: BaseException) -> None:
        if isinstance(error, Unrecordable):
            text = str(error)
        else:
            import traceback

            frames = error.__traceback__
            while frames is not None and _is_ours(frames.tb_frame.f_globals.get("__name__", "")):
                frames = frames.tb_next
            text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        os.write(2, f"{text}\n".encode(errors="replace"))
        self.send("error", text[-_ERROR_CHARACTERS:], getattr(error, "errno", None) or 0)

    def _write(self, text: str) -> None:
        # The first newline parts this message from half of one that a killed process left.
        data = f"\n{text}\n".encode()
        with self._lock:
            while data:
                data = data[os.write(self._messages, data) :]


def _is_ours(module: str) -> bool:
    return module.startswith(("ledger.execution.", "importlib"))
