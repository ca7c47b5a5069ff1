"""Writing a bundle. What goes into it is verified on the way, so a damaged ledger gives none."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from ledger.audit import bag, chainfile, derived, files, report
from ledger.audit.attestations import Anchors
from ledger.audit.auditor import OF_A_LEDGER, Auditor, distrusting
from ledger.audit.bundle import evidence_in
from ledger.audit.contents import CHAIN, CONTENTS, Contents, Omissions
from ledger.audit.evidence import Evidence
from ledger.audit.files import Vouched
from ledger.audit.publishing import Publication
from ledger.audit.sealed import Sealed
from ledger.audit.stored import WHOLE_LEDGER
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.memory import without_collections
from ledger.provenance.credentials import output_looks_secret
from ledger.registry.registry import Registry

LARGEST_ARTIFACT = 2**20


@without_collections()
def export(
    registry: Registry, name: str, destination: Path, all_artifacts: bool, parquet: bool
) -> Json:
    if parquet and derived.pyarrow() is None:
        raise BadInput("Parquet needs pyarrow: install prereg-ledger with the extra `parquet`.")
    registry.database.check_guards()
    with distrusting(OF_A_LEDGER):
        source = Evidence.of_ledger(registry, name)
    contents = Contents(
        name,
        str(source.receipt),
        sorted(source.outline.protocols),
        derived.program(),
        None if all_artifacts else LARGEST_ARTIFACT,
        derived.pyarrow() if parquet else None,
    )
    with Publication(destination) as publication:
        written = bag.Bag(publication.folder / "bag")
        with distrusting(OF_A_LEDGER):
            auditor = _Payload(
                source, contents, written, Sealed(registry.outline(), source)
            ).write()
            findings = auditor.findings(Anchors())
        evidence = evidence_in(written.folder, name, auditor)
        for path, content in derived.files(evidence).items():
            written.add(path, [content])
        if parquet:
            written.add(derived.PARQUET, [report.parquet(evidence)])
        written.seal(contents.receipt)
        if destination.suffix.lower() == ".zip":
            archive = publication.folder / "bag.zip"
            written.zip_to(archive, f"{name.replace('/', '-')}-audit")
            written.size = archive.stat().st_size
            publication.publish_file(archive)
        else:
            publication.publish_folder(written.folder, written.hashes)
    kept = {key: findings[key] for key in ("receipt", "stages", "remarks")}
    place = {
        "path": str(publication.destination),
        "files": len(written.hashes),
        "bytes": written.size,
    }
    return {"name": name, "protocols": contents.protocols} | place | kept


class _Payload:
    def __init__(self, source: Evidence, contents: Contents, into: bag.Bag, sealed: Sealed) -> None:
        self._source = source
        self._contents = contents
        self._bag = into
        self._sealed = sealed
        self._folder = str(source.layout.folder)
        self._auditor = Auditor([WHOLE_LEDGER, *contents.protocols], source.receipt)
        self._omissions = Omissions()

    def write(self) -> Auditor:
        self._bag.add(CHAIN, self._chain())
        for file in self._auditor.finish(self._source.objects).values():
            self._copy(file, "sealed" if self._sealed.holds(file) else None)
        self._bag.add(CONTENTS, [self._contents.encode()])
        self._auditor.remarks += self._omissions.remarks()
        return self._auditor

    def _chain(self) -> Iterator[bytes]:
        auditor = self._auditor
        for page in self._source.pages():
            for file in auditor.add(page):
                if files.goes_by_hash(file, auditor.outline, self._contents.largest_artifact):
                    self._omissions.artifacts += 1
                else:
                    self._copy(file, self._objection(file))
            yield chainfile.lines(page)

    def _objection(self, file: Vouched) -> str | None:
        if self._sealed.holds(file):
            return "sealed"
        if not bag.can_hold(file.path):
            return "name"
        if not os.path.isfile(f"{self._folder}/{file.path}"):
            return "missing"
        return "credential" if output_looks_secret(self._folder, file.path) else None

    def _copy(self, file: Vouched, objection: str | None) -> None:
        if objection is not None:
            self._contents.left_out[file.path] = objection
            self._omissions.add(file, objection)
            return
        try:
            self._bag.add(f"{bag.PAYLOAD}/{file.path}", files.read(self._folder, file))
        except FileNotFoundError:
            raise files.fault(f"{self._folder}/{file.path}", file, "is missing") from None
