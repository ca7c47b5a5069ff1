"""SSH signatures, made and checked by `ssh-keygen -Y`."""

from __future__ import annotations

from pathlib import Path

from ledger.audit.tools import Rejected, as_file, run
from ledger.errors import BadInput

_NAMESPACE = ("-n", "prereg-ledger")


def sign(message: bytes, key: Path) -> bytes:
    # Through pipes: given a file, ssh-keygen keeps an old signature beside it and exits 0.
    try:
        return run("ssh-keygen", "-Y", "sign", "-f", key, *_NAMESPACE, given=message)
    except Rejected as why:
        raise BadInput(
            f"Cannot sign with {key} ({why}). Give a private key, or the public key of one "
            "that ssh-agent holds. Nothing was written."
        ) from None


def key_of(message: bytes, signature: bytes) -> str:
    """The fingerprint of the key that signed this message, whoever holds it."""
    with as_file(signature) as file:
        said = run("ssh-keygen", "-Y", "check-novalidate", *_NAMESPACE, "-s", file, given=message)
    return said.decode().split()[-1]


def signer_of(message: bytes, signature: bytes, allowed_signers: Path) -> str:
    with as_file(signature) as file:
        both = ("-f", allowed_signers, "-s", file)
        signer = run("ssh-keygen", "-Y", "find-principals", *both).decode().splitlines()[0]
        run("ssh-keygen", "-Y", "verify", *both, "-I", signer, *_NAMESPACE, given=message)
    return signer
