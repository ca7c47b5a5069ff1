"""Replaying a bundled runner that is installed at another revision, from its stored source."""

from __future__ import annotations

from pathlib import Path

from ledger import canonical
from ledger.errors import BadInput, Refused
from ledger.execution.ticket import Setup
from ledger.execution.workspace import check_bundled
from ledger.provenance.manifest import read_manifest
from ledger.provenance.objects import Objects

_MODULE = "_stored_runner"
# The snapshot holds ledger/runners/..., so it goes ahead of the installed package's folder.
_LOADER = """\
import os

import ledger
from ledger.execution.child.calling import import_runner

ledger.__path__.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), "ledger"))
main = import_runner({runner!r})
"""


def is_installed(runner: str, tree: str) -> bool:
    try:
        check_bundled(runner, tree)
    except (Refused, BadInput):  # another revision, or none at all
        return False
    return True


def from_stored_source(setup: Setup, objects: Objects) -> Setup:
    """The setup with the frozen source, and a module that loads it, as an ordinary snapshot."""
    stored = Objects(Path(setup["objects"]))
    manifest = read_manifest(stored, setup["tree"])
    lacking = [sha for sha, size, _ in manifest["files"].values() if not objects.holds(sha, size)]
    objects.put_many(map(stored.read, lacking))
    loader = _LOADER.format(runner=setup["run"]).encode()
    manifest["files"][f"{_MODULE}.py"] = [objects.put(loader), len(loader), False]
    return setup | {
        "objects": str(objects.folder),
        "tree": objects.put(canonical.dumps(manifest).encode()),
        "bundled": False,
        "work_tree": "",
        "run": f"{_MODULE}:main",
    }
