"""A protocol file together with the code and inputs that it would freeze right now."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ledger.canonical import Json
from ledger.protocol.model import HEADER_KEYS, Input, Protocol, Stage
from ledger.provenance import code, inputs
from ledger.provenance.hashes import HashCache
from ledger.provenance.objects import Objects
from ledger.store.layout import Layout
from ledger.wording import listed

if TYPE_CHECKING:
    from ledger.protocol.load import Source


class Materials:
    """Takes each snapshot and hash once. With `objects` None, nothing is stored."""

    def __init__(
        self, file: Path, layout: Layout, objects: Objects | None, cache: HashCache
    ) -> None:
        self.file = file.absolute()
        self.folder = self.file.parent
        self.layout = layout
        self.objects = objects
        self._cache = cache
        self._snapshots: dict[str | None, code.Snapshot] = {}
        self._inputs: dict[Input, Json] = {}

    def snapshot(self, protocol: Protocol, stage: Stage) -> code.Snapshot:
        from ledger.protocol.recognise import protocol_files

        key = stage.run if stage.bundled else None
        if key not in self._snapshots:
            if key is not None:
                self._snapshots[key] = code.bundled_snapshot(key, self.objects)
            else:
                not_code = [declared.path for declared in protocol.inputs.values()]
                not_code += filter(None, [self.file.name, protocol.document])
                self._snapshots[key] = code.snapshot(
                    self.folder,
                    protocol.code,
                    leave_out=[self.layout.folder, *(self.folder / path for path in not_code)],
                    also_leave_out=protocol_files,
                    objects=self.objects,
                    cache=self._cache,
                )
        return self._snapshots[key]

    def place(self, protocol: Protocol, stage: Stage) -> Json:
        """Where a stage runs: the protocol's folder, and that folder within the snapshot."""
        folder = self.folder.resolve()
        root = folder if stage.bundled else self.snapshot(protocol, stage).root
        workdir = Path(os.path.relpath(folder, root)).as_posix()
        return {"folder": self.layout.relative(folder), "workdir": workdir}

    def input(self, declared: Input) -> Json:
        """As a stage's row holds it. An export must know a sealed folder's files, to omit them."""
        if declared not in self._inputs:
            listings = self.objects if declared.sealed else None
            identity = inputs.identify(self.folder / declared.path, self._cache, listings)
            self._inputs[declared] = asdict(declared) | identity
        return self._inputs[declared]


RunnerCheck = Callable[[Materials, Protocol, Stage], str | None]


@dataclass
class Draft:
    source: Source
    materials: Materials

    @classmethod
    def read(cls, materials: Materials, check_runner: RunnerCheck | None = None) -> Draft:
        """Check the file, then do all the slow hashing, so that no transaction waits for it."""
        from ledger.protocol.load import load

        def check(protocol: Protocol, stage: Stage) -> str | None:
            return check_runner(materials, protocol, stage) if check_runner else None

        draft = cls(load(materials.file, check), materials)
        for stage in draft.protocol.stages.values():
            draft.snapshot(stage)
            draft.inputs(stage)
        return draft

    @property
    def protocol(self) -> Protocol:
        return self.source.protocol

    @property
    def header(self) -> Json:
        return {key: getattr(self.protocol, key) for key in HEADER_KEYS}

    @cached_property
    def document(self) -> Json | None:
        if self.source.document is None:
            return None
        sha256 = hashlib.sha256(self.source.document).hexdigest()
        return {"path": self.protocol.document, "sha256": sha256}

    def snapshot(self, stage: Stage) -> code.Snapshot:
        return self.materials.snapshot(self.protocol, stage)

    def revision(self, stage: Stage) -> Json:
        taken = self.snapshot(stage)
        facts = {key: getattr(taken, key) for key in ("tree", "commit", "dirty", "remote")}
        return {"kind": "revision", "bundled": stage.bundled, **facts}

    def inputs(self, stage: Stage) -> dict[str, Json]:
        declared = self.protocol.inputs_of(stage)
        return {name: self.materials.input(each) for name, each in declared.items()}

    def remarks(self) -> list[str]:
        """What the snapshot left out that the user may have expected in it."""
        own = next((each for each in self.protocol.stages.values() if not each.bundled), None)
        if own is None:
            return []
        taken, found = self.snapshot(own), []
        if taken.ignored_folders:
            found.append(
                f"Cells will not see these git-ignored folders: {listed(taken.ignored_folders, 8)}."
                " Declare any that they read under `inputs`."
            )
        if taken.withheld:
            found.append(
                f"Left out of the snapshot: {listed(taken.withheld, 8)}. "
                "Name under `code` or `inputs` any that cells need."
            )
        return found
