"""Keeps a sealed input from runs that would get it as code, or as part of another input."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.protocol.model import Stage
from ledger.provenance.disk import below
from ledger.registry.draft import Draft
from ledger.state.outline import Outline


def require_none(outline: Outline, draft: Draft, spec: Stage, *, trying: bool = False) -> None:
    """Of what unfinished stages have sealed. A stage may declare it, since that shows; no try."""
    for stage in outline.stages:
        if stage.finished or (stage.protocol.name == draft.protocol.name and not trying):
            continue
        folder = draft.materials.layout.project / stage.entry.body["place"]["folder"]
        for name, sealed in stage.inputs.items():
            if not sealed["sealed"]:
                continue
            path = folder / sealed["path"]
            for route in _routes(draft, spec, sealed, str(path), trying):
                declared = os.path.relpath(path, draft.materials.folder.resolve())
                raise BadInput(
                    f"{stage.name} is unfinished and has sealed the input {name}, but "
                    f"{'this try' if trying else spec.name} could read it {route}.\n"
                    f"Declare it under `inputs`, apart from any other input, as\n"
                    f"    {name}: {{path: {declared}, sealed: true}}"
                )


def _routes(draft: Draft, spec: Stage, sealed: Json, path: str, trying: bool) -> Iterator[str]:
    real = os.path.realpath(path)
    if not spec.bundled:
        taken = draft.snapshot(spec)
        files, root = taken.manifest["files"], str(taken.root)
        places = {place for each in (os.path.normpath(path), real) if (place := below(each, root))}
        for name in [*files, *taken.manifest["links"]]:
            is_copy = name in files and sealed["size"] and files[name][0] == sealed["sha256"]
            if is_copy or any(below(name, place) is not None for place in places):
                yield f"from the code's snapshot, as {name}"
    for name, each in draft.inputs(spec).items():
        own = os.path.realpath(draft.materials.folder / each["path"])
        is_same = each["sha256"] == sealed["sha256"]
        if not each["sealed"] and (trying if is_same else below(own, real) or below(real, own)):
            yield f"through the input {name}"
