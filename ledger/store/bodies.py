"""Decoding a stored body, several times as fast as the standard library does."""

from __future__ import annotations

from typing import Any

import msgspec

from ledger import canonical

_decode = msgspec.json.Decoder().decode


def body_of(text: str) -> Any:
    """Exactly what `canonical.loads` gives."""
    if "$" in text and canonical.FLOAT_TAG in text:  # one character is found many times faster
        return canonical.loads(text)
    try:
        return _decode(text)
    except msgspec.DecodeError:  # it refuses lone surrogates, which file names may hold
        return canonical.loads(text)
