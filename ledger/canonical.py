"""Canonical JSON, the one form in which values are stored and hashed. Standard library only."""

from __future__ import annotations

import hashlib
import json
import math
from typing import Any

Json = dict[str, Any]

FLOAT_TAG = "$float"


def _unstorable(value: Any) -> None:
    raise TypeError(f"a {type(value).__name__} has no canonical form")


# The encoder that `json.dumps(sort_keys=True, allow_nan=False)` would build anew at each call.
_pieces = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, _unstorable, json.encoder.encode_basestring_ascii, None, ":", ",", True, False, False
)
_decode_plain = json.JSONDecoder().decode


def tagged(value: Any) -> Any:
    """`value` with NaN and the infinities spelled so that strict JSON can hold them."""
    if isinstance(value, float) and not math.isfinite(value):
        return {FLOAT_TAG: repr(float(value))}
    if isinstance(value, dict):
        return {key: tagged(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [tagged(item) for item in value]
    return value


def _untagged(mapping: Json) -> Any:
    if len(mapping) == 1 and mapping.get(FLOAT_TAG) in ("nan", "inf", "-inf"):
        return float(mapping[FLOAT_TAG])
    return mapping


_decode_tagged = json.JSONDecoder(object_hook=_untagged).decode


def dumps(value: Any) -> str:
    """ASCII text with sorted keys and no spaces."""
    try:
        return "".join(_pieces(value, 0))
    except ValueError:  # nonfinite numbers are rare, so the walk is paid for only then
        return "".join(_pieces(tagged(value), 0))


def loads(text: str) -> Any:
    has_tags = "$" in text and FLOAT_TAG in text  # one character is found many times faster
    return _decode_tagged(text) if has_tags else _decode_plain(text)


def digest(value: Any) -> str:
    """The SHA-256 of a value's canonical form, in hex."""
    return hashlib.sha256(dumps(value).encode()).hexdigest()
