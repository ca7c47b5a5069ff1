"""RFC 3161 timestamps, made and checked by `openssl ts`. An authority sees only a hash."""

from __future__ import annotations

import calendar
import hashlib
import re
import time
from pathlib import Path
from urllib.parse import urlsplit

from ledger import wording
from ledger.audit.tools import Rejected, as_file, run
from ledger.errors import BadInput

_PATIENCE_SECONDS = 30
_REPLY_BYTES = 2**18
# In DER, what follows the imprint: a serial number, then the time as GeneralizedTime.
_SERIAL = re.compile(rb"\x02([\x01-\x7f])")
_TIME = re.compile(rb"\x18.(\d{14})", re.DOTALL)


def host(url: str) -> str:
    """All that is kept of a URL, since the rest may hold a key."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname
    except ValueError:
        pass
    raise BadInput(f"--tsa takes a URL that starts with http:// or https://, not {url!r}.")


def request(message: bytes, url: str) -> bytes:
    """A token for the message, with the authority's certificate in it."""
    import http.client
    import urllib.request

    name = host(url)
    query = run("openssl", "ts", "-query", "-sha256", "-cert", given=message)
    asking = urllib.request.Request(url, query, {"Content-Type": "application/timestamp-query"})
    try:
        with urllib.request.urlopen(asking, timeout=_PATIENCE_SECONDS) as answer:
            reply = answer.read(_REPLY_BYTES)
        with as_file(reply) as file:
            token = run("openssl", "ts", "-reply", "-in", file, "-token_out")
        time_of(message, token)
    except (OSError, ValueError, http.client.HTTPException, Rejected) as why:
        raise BadInput(
            f"{name} gave no timestamp ({why}). Check the URL, or try later. Nothing was written."
        ) from None
    return token


def time_of(message: bytes, token: bytes) -> str:
    """The time that a token gives this message, whoever signed it."""
    return wording.moment(_seconds(message, token))


def check_authority(message: bytes, token: bytes, certificates: Path) -> None:
    """As of the token's own time, so that a stamp outlives its authority's certificate."""
    when = ("-attime", str(_seconds(message, token)))
    digest = ("-digest", hashlib.sha256(message).hexdigest())
    with as_file(token) as file:
        stamp = ("-in", file, "-token_in")
        run("openssl", "ts", "-verify", *digest, *stamp, "-CAfile", certificates, *when)


def _seconds(message: bytes, token: bytes) -> int:
    signed = run("openssl", "cms", "-verify", "-noverify", "-inform", "DER", given=token)
    rest = signed.partition(b"\x04\x20" + hashlib.sha256(message).digest())[2]
    serial = _SERIAL.match(rest)
    if not (moment := serial and _TIME.match(rest, serial.end() + serial[1][0])):
        raise Rejected("it stamps something else")
    return calendar.timegm(time.strptime(moment[1].decode(), "%Y%m%d%H%M%S"))
