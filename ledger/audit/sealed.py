"""Knows a sealed input's bytes wherever they turn up: in a snapshot, a log or an artifact."""

from __future__ import annotations

import posixpath

from ledger.audit.evidence import Evidence
from ledger.audit.files import Vouched
from ledger.provenance import disk
from ledger.provenance.inputs import file_hashes
from ledger.provenance.manifest import read_manifest
from ledger.state.outline import Outline


class Sealed:
    def __init__(self, whole: Outline, source: Evidence) -> None:
        """`whole` is the ledger's outline: what any protocol seals, no bundle may hold."""
        self._hashes: set[str] = set()
        places = set()
        for stage in whole.by_seq.values():
            for each in stage.inputs.values():
                if each["sealed"] and each["size"]:
                    self._hashes |= file_hashes(each, source.objects)
                    if place := stage.entry.body["place"]:
                        path = posixpath.join(place["workdir"], each["path"])
                        places.add(posixpath.normpath(path))
        if places:
            self._add_earlier_copies(source, places)

    def holds(self, file: Vouched) -> bool:
        return file.size != 0 and file.sha256 in self._hashes

    def _add_earlier_copies(self, source: Evidence, places: set[str]) -> None:
        """A snapshot may date from before a file was declared an input."""
        events = (entry for each in source.outline.protocols.values() for entry in each.events)
        for tree in {entry.body["tree"] for entry in events if entry.kind == "revision"}:
            for path, (sha256, size, _) in read_manifest(source.objects, tree)["files"].items():
                if size and not places.isdisjoint([path, *disk.parents(path)]):
                    self._hashes.add(sha256)
