"""A snapshot's table of contents.

{"files": {path: [sha256, size, executable]}, "links": {path: target}}
"""

from __future__ import annotations

import json
import posixpath
from typing import Any

from ledger import limits
from ledger.canonical import Json
from ledger.errors import VerificationFailed
from ledger.provenance import disk
from ledger.provenance.objects import Objects, is_sha256


def read_manifest(objects: Objects, tree: str) -> Json:
    """A stored manifest. It may come from a stranger, so nothing in it may lead outside."""
    try:
        manifest: Json = json.loads(objects.get(tree))
    except (ValueError, RecursionError):
        fault: str | None = "it is not JSON"
    else:
        fault = _fault(manifest)
    if fault:
        raise VerificationFailed(f"The code snapshot {tree} cannot be trusted: {fault}.")
    return manifest


def changes(old_manifest: Json, new_manifest: Json) -> list[str]:
    old, new = (manifest["files"] | manifest["links"] for manifest in (old_manifest, new_manifest))
    return [
        f"{'added' if name not in old else 'removed' if name not in new else 'changed'} {name}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _fault(manifest: Any) -> str | None:
    match manifest:
        case {"files": dict(files), "links": dict(links)}:
            pass
        case _:
            return "it is not a manifest"
    for name, entry in files.items():
        match entry:
            case [str(sha), int(size), bool()] if is_sha256(sha) and size >= 0:
                pass
            case _:
                return f"the entry for {name!r} is malformed"
    size = sum(entry[1] for entry in files.values())
    if len(files) > limits.SNAPSHOT_FILES or size > limits.SNAPSHOT_BYTES:
        return "it is larger than any snapshot may be"
    names = files.keys() | links.keys()
    for name in names:
        if not _is_plain(name) or name.partition("/")[0] in (".", ".."):
            return f"the path {name!r} is not a plain path inside it"
        if (name in files and name in links) or not names.isdisjoint(disk.parents(name)):
            return f"the path {name!r} collides with another"
    for name, target in links.items():
        # A plain target climbs only at its start, through real folders, so counting is enough.
        if not _is_plain(target) or target.split("/").count("..") > name.count("/"):
            return f"the link {name!r} leads outside it"
    return None


def _is_plain(path: object) -> bool:
    if not isinstance(path, str) or "\0" in path or path.startswith("/"):
        return False
    try:
        encoded = path.encode(errors="surrogateescape")
    except UnicodeError:
        return False
    return len(encoded) < 4096 and posixpath.normpath(path) == path
