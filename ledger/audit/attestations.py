"""Outside proof of a receipt: of its time (RFC 3161) and of its author (an SSH signature)."""

from __future__ import annotations

import base64
from dataclasses import dataclass
from pathlib import Path

from ledger.audit import signatures, timestamps
from ledger.audit.stored import WHOLE_LEDGER, Chain
from ledger.audit.tools import Rejected, ToolMissing
from ledger.canonical import Json
from ledger.errors import BadInput, VerificationFailed
from ledger.registry.registry import Registry
from ledger.state.outline import Outline
from ledger.store.chain import Entry, Receipt

_SUFFIXES = {"timestamp": "tst", "signature": "sig"}


@dataclass(frozen=True)
class Anchors:
    """Whom the reviewer trusts. Never taken from what is being verified."""

    tsa_ca: Path | None = None
    allowed_signers: Path | None = None


def _message(receipt: str) -> bytes:
    return f"{receipt}\n".encode()


def attest(registry: Registry, tsa: str | None, ssh_key: Path | None) -> Json:
    """Have the current receipt stamped, signed or both. Nothing is written unless all succeed."""
    if tsa is None and ssh_key is None:
        raise BadInput("Give --tsa URL for a timestamp, --ssh-key KEY for a signature, or both.")
    with registry.reading() as reader:
        receipt = reader.receipt
    if not receipt.length:
        raise BadInput(
            "The ledger is empty, so there is nothing to attest. Freeze a protocol first."
        )
    message, made = _message(str(receipt)), []
    if ssh_key is not None:
        signature = signatures.sign(message, ssh_key)
        made.append(
            ("signature", signature, f"signed with {signatures.key_of(message, signature)}")
        )
    if tsa is not None:
        token = timestamps.request(message, tsa)
        told = f"stamped {timestamps.time_of(message, token)} by {timestamps.host(tsa)}"
        made.append(("timestamp", token, told))
    with registry.writing() as transaction:
        rows = [
            transaction.event(
                "attestation",
                WHOLE_LEDGER,
                receipt=str(receipt),
                method=method,
                proof=base64.b64encode(proof).decode(),
                summary=f"the receipt for {receipt.length:,} rows was {told}",
            )
            for method, proof, told in made
        ]
    kept = [{"id": row.id} | {key: row.body[key] for key in ("method", "summary")} for row in rows]
    return {"receipt": str(receipt), "attestations": kept}


def _rows(outline: Outline) -> list[Entry]:
    return [entry for entry in outline.events(WHOLE_LEDGER) if entry.kind == "attestation"]


def as_files(outline: Outline) -> dict[str, bytes]:
    """Each proof beside its message, as `openssl` and `ssh-keygen` take them."""
    found = {}
    for entry in _rows(outline):
        body, stem = entry.body, f"attestations/{entry.seq}"
        found[f"{stem}.txt"] = _message(body["receipt"])
        found[f"{stem}.{_SUFFIXES[body['method']]}"] = base64.b64decode(body["proof"])
    return found


def check(outline: Outline, chain: Chain, anchors: Anchors) -> list[Json]:
    """Each proof must be of this chain; and each anchor that is given must vouch for one."""
    found = [_checked(entry, chain, anchors) for entry in _rows(outline)]
    for method, anchor in (("timestamp", anchors.tsa_ca), ("signature", anchors.allowed_signers)):
        tried = [each for each in found if each["method"] == method]
        if anchor is not None and not any(each["trusted"] for each in tried):
            why = f"row {tried[0]['row']}: {tried[0]['doubt']}" if tried else "there is none at all"
            raise VerificationFailed(f"{anchor} vouches for no {method} here ({why}).")
    return found


def _checked(entry: Entry, chain: Chain, anchors: Anchors) -> Json:
    body = entry.body
    receipt, method = body["receipt"], body["method"]
    if not _is_earlier_head(receipt, entry, chain):
        raise VerificationFailed(
            f"Row {entry.seq} attests the receipt {receipt}, which is not this chain's: "
            "its history was rewritten."
        )
    message, proof = _message(receipt), base64.b64decode(body["proof"], validate=True)
    anchor = {"timestamp": anchors.tsa_ca, "signature": anchors.allowed_signers}[method]
    found: Json = {"row": entry.seq, "method": method, "receipt": receipt, "trusted": False}
    try:
        if method == "timestamp":
            found["time"] = timestamps.time_of(message, proof)
        else:
            found["key"] = signatures.key_of(message, proof)
    except Rejected as why:
        raise VerificationFailed(f"Row {entry.seq} holds a false {method} ({why}).") from None
    except ToolMissing as why:
        if anchor is not None:
            raise
        return found | {"doubt": str(why)}
    if anchor is None:
        option = "--tsa-ca" if method == "timestamp" else "--allowed-signers"
        return found | {"doubt": f"say whom you trust with {option} FILE"}
    try:
        if method == "timestamp":
            timestamps.check_authority(message, proof, anchor)
        else:
            found["signer"] = signatures.signer_of(message, proof, anchor)
    except Rejected as why:
        return found | {"doubt": str(why)}
    return found | {"trusted": True, "doubt": None}


def _is_earlier_head(text: str, entry: Entry, chain: Chain) -> bool:
    try:
        receipt = Receipt.parse(text)
    except BadInput:
        return False
    return receipt.length < entry.seq and chain.holds(receipt)
