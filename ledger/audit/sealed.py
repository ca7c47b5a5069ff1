"""Knows a sealed input's bytes wherever they turn up: in a snapshot, a log or an artifact."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections import defaultdict

from ledger.audit.evidence import Evidence
from ledger.audit.files import Vouched
from ledger.provenance import disk
from ledger.provenance.manifest import read_manifest
from ledger.provenance.objects import hash_file
from ledger.state.outline import Outline


class Sealed:
    def __init__(self, whole: Outline, source: Evidence) -> None:
        """`whole` is the ledger's outline: what any protocol seals, no bundle may hold."""
        self._hashes: set[str] = set()
        self.out_of_reach: set[str] = set()
        """Sealed inputs that are not on disk. Of a folder, single files are then unknown."""
        places, folders = set(), set()
        for stage in whole.by_seq.values():
            for each in stage.inputs.values():
                if each["sealed"] and each["size"]:
                    self._hashes.add(each["sha256"])
                    if place := stage.entry.body["place"]:
                        places.add(
                            posixpath.normpath(posixpath.join(place["workdir"], each["path"]))
                        )
                        folders.add(path := source.layout.project / place["folder"] / each["path"])
                        if not path.exists():
                            self.out_of_reach.add(each["path"])
        if places:
            self._add_earlier_copies(source, places)
        # A row has one hash for a whole folder. Its files are read only if a size matches.
        self._unread: defaultdict[int | None, list[str]] = defaultdict(list)
        for folder in folders:
            for above, _, names in os.walk(folder, followlinks=True):
                for file in filter(os.path.isfile, (f"{above}/{name}" for name in names)):
                    self._unread[os.path.getsize(file)].append(file)

    def holds(self, file: Vouched) -> bool:
        for path in self._unread.pop(file.size, []) if file.size else []:
            with contextlib.suppress(PermissionError):  # a colleague may keep it from the author
                self._hashes.add(hash_file(path))
        return file.sha256 in self._hashes

    def _add_earlier_copies(self, source: Evidence, places: set[str]) -> None:
        """A snapshot may date from before a file was declared an input."""
        events = (entry for each in source.outline.protocols.values() for entry in each.events)
        for tree in {entry.body["tree"] for entry in events if entry.kind == "revision"}:
            for path, (sha256, size, _) in read_manifest(source.objects, tree)["files"].items():
                if size and not places.isdisjoint([path, *disk.parents(path)]):
                    self._hashes.add(sha256)
