"""Opening a bundle, a folder or a zip. It comes from a stranger, so it is verified first."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ledger.audit import bag, chainfile, derived, files, report
from ledger.audit.attestations import Anchors
from ledger.audit.auditor import OF_A_BUNDLE, Auditor, distrusting
from ledger.audit.contents import CHAIN, CONTENTS, Contents, Omissions
from ledger.audit.evidence import Evidence
from ledger.audit.files import Vouched
from ledger.audit.stored import WHOLE_LEDGER
from ledger.canonical import Json
from ledger.errors import BadInput, VerificationFailed
from ledger.provenance.objects import Objects
from ledger.store.chain import Receipt
from ledger.wording import listed


@contextmanager
def open_bundle(path: str | os.PathLike[str]) -> Iterator[Evidence]:
    """Evidence whose files, chain and verdicts are verified. The report is not drawn again."""
    with _unpacked(Path(path)) as folder:
        with distrusting(OF_A_BUNDLE):
            evidence = _Verification(folder, None).of_payload()
        yield evidence


@distrusting(OF_A_BUNDLE)
def verify_bundle(path: Path, receipt: Receipt | None, anchors: Anchors) -> Json:
    with _unpacked(path) as folder:
        verification = _Verification(folder, receipt)
        evidence = verification.of_payload()
        verification.of_derived_files(evidence)
        return {"name": evidence.name} | verification.auditor.findings(anchors)


def evidence_in(folder: Path, name: str, auditor: Auditor) -> Evidence:
    """A bundle's payload, given the audit that has just read its chain."""
    pages = partial(chainfile.pages, folder / CHAIN)
    receipt, cells = auditor.chain.receipt, auditor.rules.stages
    payload = folder / bag.PAYLOAD
    return Evidence(name, receipt, auditor.outline, pages, payload, cells, auditor.attempts)


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    if path.is_file():
        with tempfile.TemporaryDirectory(prefix="ledger-bundle-") as scratch:
            yield bag.unzip(path, Path(scratch))
    elif any((path / name).exists() for name in (bag.DECLARATION, CONTENTS, CHAIN)):
        yield path
    else:
        inner = [each.parent for each in sorted(path.glob(f"*/{bag.DECLARATION}"))]
        hint = f"Did you mean {inner[0]}?" if inner else "Give what `ledger export` wrote."
        raise BadInput(f"{path} is neither a bundle nor a ledger. {hint}")


class _Verification:
    def __init__(self, folder: Path, receipt: Receipt | None) -> None:
        self._folder = folder
        self._unexplained = bag.checked_hashes(folder)
        total = len(self._unexplained) + 1
        for path in (CONTENTS, CHAIN):
            if path not in self._unexplained:
                raise VerificationFailed(f"{path} is missing.")
        self._contents = contents = Contents.decode((folder / CONTENTS).read_bytes())
        for path, content in bag.own_files(folder, self._unexplained, contents.receipt).items():
            if not self._holds(path, content):
                raise VerificationFailed(f"{path} was altered, or is missing.")
        del self._unexplained[CONTENTS], self._unexplained[CHAIN]
        self._omissions = Omissions()
        self.auditor = Auditor([WHOLE_LEDGER, *contents.protocols], receipt)
        self.auditor.files_checked = total

    def of_payload(self) -> Evidence:
        auditor, contents, outline = self.auditor, self._contents, self.auditor.outline
        for page in chainfile.pages(self._folder / CHAIN):
            for file in auditor.add(page):
                if files.goes_by_hash(file, outline, contents.largest_artifact):
                    self._omissions.artifacts += 1
                else:
                    self._account_for(file)
        if str(auditor.chain.receipt) != contents.receipt:
            raise VerificationFailed(
                f"The chain ends at {auditor.chain.receipt}, but was exported at "
                f"{contents.receipt}: rows were dropped, added or rewritten."
            )
        for file in auditor.finish(Objects(self._folder / bag.PAYLOAD / "objects")).values():
            self._account_for(file)
        self._check_lineage()
        for path in self._unexplained:
            if path.startswith(f"{bag.PAYLOAD}/"):
                raise VerificationFailed(f"{path} was added: no row vouches for it.")
        auditor.remarks += self._omissions.remarks()
        return evidence_in(self._folder, contents.name, auditor)

    def of_derived_files(self, evidence: Evidence) -> None:
        contents, present = self._contents, set(self._unexplained)
        due, unsure = derived.files(evidence), set()
        if contents.pyarrow is not None and contents.pyarrow == derived.pyarrow():
            due[derived.PARQUET] = report.parquet(evidence)
        elif contents.pyarrow is not None and derived.PARQUET in present:
            del self._unexplained[derived.PARQUET]
            unsure = {derived.PARQUET}
        differing = [path for path, content in due.items() if not self._holds(path, content)]
        if contents.program == derived.program():
            for path in differing:
                what = "was altered: the chain gives another" if path in present else "is missing"
                raise VerificationFailed(f"{path} {what}.")
            for path in self._unexplained:
                raise VerificationFailed(f"{path} was added: it is no part of a bundle.")
        if unsure := unsure | (present & {*differing, *self._unexplained}):
            self.auditor.remarks.append(
                f"NOT CHECKED against the chain: {listed(sorted(unsure), 8)}. The bundle says that "
                f"prereg-ledger {contents.program} wrote them"
                + (f" with pyarrow {contents.pyarrow}" if derived.PARQUET in unsure else "")
                + f", and this is {derived.program()}. Rely on the verdicts shown here."
            )

    def _holds(self, path: str, content: bytes) -> bool:
        return self._unexplained.pop(path, None) == hashlib.sha256(content).hexdigest()

    def _account_for(self, file: Vouched) -> None:
        path = f"{bag.PAYLOAD}/{file.path}"
        if reason := self._contents.left_out.get(file.path):
            self._omissions.add(file, reason)
        elif (found := self._unexplained.pop(path, None)) != file.sha256:
            raise files.fault(path, file, "was altered" if found else "is missing")

    def _check_lineage(self) -> None:
        outline, contents = self.auditor.outline, self._contents
        try:
            lineage = outline.lineage(outline.named(contents.name)[0].protocol.name)
        except BadInput:
            raise VerificationFailed(f"The bundle is of {contents.name}, but lacks it.") from None
        for protocol in lineage:
            follows = protocol.body.get("follows")
            if protocol.versions and follows and follows not in outline.protocols:
                raise VerificationFailed(f"{protocol.name} follows {follows}, which was withheld.")
        if sorted(protocol.name for protocol in lineage) != contents.protocols:
            raise VerificationFailed(f"{CONTENTS} lists other protocols than its name's lineage.")
