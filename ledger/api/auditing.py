"""Verifying whatever a path holds: a bundle or a ledger."""

from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path

from ledger.audit.attestations import Anchors
from ledger.audit.verifying import verify_ledger
from ledger.canonical import Json
from ledger.registry.registry import Registry
from ledger.store.chain import Receipt
from ledger.store.layout import Layout

PathLike = str | os.PathLike[str]


def _given(
    receipt: str | None, tsa_ca: PathLike | None, allowed_signers: PathLike | None
) -> tuple[Receipt | None, Anchors]:
    anchors = (None if path is None else Path(path) for path in (tsa_ca, allowed_signers))
    return None if receipt is None else Receipt.parse(receipt), Anchors(*anchors)


def verify(
    registry: Registry,
    receipt: str | None,
    tsa_ca: PathLike | None,
    allowed_signers: PathLike | None,
) -> Json:
    return verify_ledger(registry, *_given(receipt, tsa_ca, allowed_signers))


def verify_at(
    place: PathLike | None,
    default: PathLike | None = None,
    receipt: str | None = None,
    tsa_ca: PathLike | None = None,
    allowed_signers: PathLike | None = None,
) -> Json:
    """The bundle or ledger at `place`; without one, the ledger that `default` leads to."""
    if place is not None and not _is_ledger(Path(place)):
        from ledger.audit.bundle import verify_bundle

        return verify_bundle(Path(place), *_given(receipt, tsa_ca, allowed_signers))
    with closing(Registry(Layout.find(place or default))) as registry:
        return verify(registry, receipt, tsa_ca, allowed_signers)


def _is_ledger(place: Path) -> bool:
    """A ledger slipped into a bundle must not be verified in the bundle's stead."""
    marks = ("bagit.txt", "data/bundle.json", "data/chain.tsv")
    return Layout.at(place).database.exists() and not any((place / each).exists() for each in marks)
