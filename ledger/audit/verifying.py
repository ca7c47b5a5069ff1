"""Verifying a live ledger. Reads only, and in short reads."""

from __future__ import annotations

from ledger.audit import database, files
from ledger.audit.attestations import Anchors
from ledger.audit.auditor import OF_A_LEDGER, Auditor, distrusting
from ledger.audit.database import QueueIndex
from ledger.audit.files import Vouched
from ledger.canonical import Json
from ledger.errors import VerificationFailed
from ledger.registry.registry import Registry
from ledger.store import entries
from ledger.store.chain import Receipt
from ledger.wording import counted


def verify_ledger(registry: Registry, receipt: Receipt | None, anchors: Anchors) -> Json:
    registry.database.check_guards()
    with registry.database.reading() as connection:
        length, index = entries.receipt(connection).length, QueueIndex.read(connection)
    auditor, folder, deleted = Auditor(None, receipt), registry.layout.folder, 0

    def check(file: Vouched) -> None:
        nonlocal deleted
        try:
            for _ in files.read(folder, file):
                pass
            auditor.files_checked += 1
        except (FileNotFoundError, NotADirectoryError):
            if file.what != "artifact":  # checkpoints are large, and people delete them
                raise files.fault(f"{folder}/{file.path}", file, "is missing") from None
            deleted += 1

    with distrusting(OF_A_LEDGER):
        for page in database.pages(registry.database, length):
            for file in auditor.add(page):
                check(file)
        for file in auditor.finish(registry.objects).values():
            check(file)
        findings = auditor.findings(anchors)
        due = QueueIndex.following_from(auditor.rules)
    if deleted:
        findings["remarks"].append(
            f"No longer on disk, so not checked: {counted(deleted, 'artifact')}."
        )
    if index != due:
        raise VerificationFailed(
            "The queue index does not follow from the chain, which is sound in itself. If rows "
            "were dropped from its end, only `ledger verify --receipt` can tell.\n"
            "`ledger reindex` rebuilds the index."
        )
    return findings
