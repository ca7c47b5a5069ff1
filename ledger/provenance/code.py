"""Snapshots: the code that a stage runs, frozen by content."""

from __future__ import annotations

import hashlib
import heapq
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ledger import limits
from ledger.canonical import Json, dumps
from ledger.errors import BadInput
from ledger.memory import without_collections
from ledger.provenance import bundled, disk, git
from ledger.provenance.hashes import HashCache
from ledger.provenance.listing import Listing, too_big
from ledger.provenance.objects import Objects, hash_file


@dataclass(frozen=True)
class Snapshot:
    root: Path  # a real path; the manifest's paths start here
    manifest_text: bytes
    tree: str
    commit: str | None = None
    dirty: bool = False  # the snapshot differs from what the commit holds; False without git
    remote: str | None = None
    ignored_folders: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)

    @cached_property
    def manifest(self) -> Json:
        return dict(json.loads(self.manifest_text))


@without_collections()
def snapshot(
    folder: Path,
    code: list[str] | None,
    *,
    leave_out: Iterable[Path],
    also_leave_out: Callable[[Iterable[Path]], set[Path]],
    objects: Objects | None,
    cache: HashCache,
) -> Snapshot:
    """Freeze the project around a protocol's folder, or only what `code` names in it.

    `also_leave_out` is given every YAML file, and answers with the protocols and their prose.
    Without `objects`, nothing is stored.
    """
    home = os.path.realpath(folder)
    work_tree = git.work_tree(home)
    named = [work_tree or home] if code is None else [_named(home, entry) for entry in code]
    root = os.path.commonpath([work_tree or home, *named])
    listing = Listing(root, work_tree)
    listing.leave_out(_from_home(path, folder, home) for path in leave_out)
    try:
        listing.take([disk.below(path, root) or "" for path in named])
        yaml_files = [name for name in listing.files if name.endswith((".yaml", ".yml"))]
        listing.leave_out(also_leave_out([Path(root, name) for name in yaml_files]))
        listing.finish()
        _check_size(listing)
        text = cache.manifest(root, listing.files, listing.links)
    except (PermissionError, FileNotFoundError) as error:
        raise BadInput(
            f"Cannot read {error.filename} for the snapshot: {error.strerror}. "
            "Make it readable, add it to .gitignore, or list just the code under `code`."
        ) from None
    text, tree = _store(root, text, objects)
    commit, remote = git.origin(work_tree) if work_tree else (None, None)
    dirty = work_tree is not None and (listing.dirty or commit is None)
    return Snapshot(
        Path(root), text, tree, commit, dirty, remote, listing.ignored_folders, listing.withheld
    )


def bundled_snapshot(runner: str, objects: Objects | None) -> Snapshot:
    """The installed source of "ledger.runners.X:function", the same however it was installed."""
    root = bundled.INSTALLED
    files = {
        name: [hash_file(root / name), (root / name).stat().st_size, False]
        for name in bundled.source_files(runner)
    }
    text = dumps({"files": files, "links": {}}).encode()
    return Snapshot(root, *_store(str(root), text, objects))


def _named(home: str, entry: str) -> str:
    path = os.path.normpath(os.path.join(home, entry))
    if not os.path.exists(path):
        raise BadInput(
            f"`code` names {entry!r}, but {path} does not exist. "
            "Give files and folders relative to the protocol file, without wildcards."
        )
    return path


def _from_home(path: Path, folder: Path, home: str) -> Path:
    """`path` as seen from the real protocol folder, which may have been reached by a link."""
    if disk.below(home, os.path.realpath(path)) is not None:
        raise BadInput(
            f"{path} holds the protocol's own folder, so it cannot be an input or the ledger. "
            "Keep data in a folder of its own, or name its files one by one."
        )
    path, folder = path.absolute(), folder.absolute()
    return Path(home, path.relative_to(folder)) if path.is_relative_to(folder) else path


def _check_size(listing: Listing) -> None:
    files = listing.files
    total = sum([each[0] for each in files.values()])
    if total > limits.SNAPSHOT_BYTES:
        biggest = heapq.nlargest(5, files, key=lambda name: files[name][0])
        raise too_big(
            f"The code in {listing.root} takes {total / 2**20:,.0f} MiB, and the limit is "
            f"{limits.SNAPSHOT_BYTES / 2**20:,.0f} MiB. Its biggest files are",
            [f"{name} ({files[name][0] / 2**20:,.1f} MiB)" for name in biggest],
        )


def _store(root: str, text: bytes, objects: Objects | None) -> tuple[bytes, str]:
    """Store the files and then the manifest, so that a stored manifest vouches for its files.

    Returns the manifest as it was stored, and its hash.
    """
    tree = hashlib.sha256(text).hexdigest()
    if objects is None or objects.holds(tree, len(text)):
        return text, tree
    manifest = json.loads(text)
    files = manifest["files"]
    new = [name for name, (sha, size, _) in files.items() if not objects.holds(sha, size)]
    stored = objects.put_many(disk.chunks(os.path.join(root, name)) for name in new)
    for name, identity in zip(new, stored, strict=True):
        files[name][:2] = identity  # a file that is being written may have moved on since
    text = dumps(manifest).encode()
    return text, objects.put(text)
