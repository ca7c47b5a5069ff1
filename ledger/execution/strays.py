"""Files among the spools that no open claim accounts for."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ledger.provenance.objects import hash_file
from ledger.registry.registry import Registry
from ledger.store import entries, queue
from ledger.store.chain import Entry


def foreign_spools(registry: Registry) -> list[Path]:
    """They are never read or touched. Spools that a killed collector failed to remove go now."""
    layout = registry.layout
    paths = set(layout.spools.glob("*"))  # first: a spool is always younger than its claim
    with registry.reading() as reader:
        known = queue.spools(reader.connection, ended=True)
    paths -= {layout.spool(each.claim.id) for each in known}
    foreign = []
    for path in sorted(paths):
        with registry.reading() as reader:
            rows = entries.with_prefix(reader.connection, path.stem, limit=1)
        with contextlib.suppress(FileNotFoundError):  # another collector has just removed it
            if not (rows and layout.spool(rows[0].id) == path and _is_own(registry, rows[0], path)):
                foreign.append(path)
    return foreign


def _is_own(registry: Registry, row: Entry, path: Path) -> bool:
    if row.kind != "claim":  # a try or a replay is running
        return True
    for page in entries.scan(registry.database, after=row.seq, stage=row.stage, kind="end"):
        for end in (each.body for each in page if each.body["claim"] == row.id):
            unchanged = path.is_file() and end["spool"]["sha256"] == hash_file(path)
            if unchanged and "damaged" not in end:
                path.unlink()
            return unchanged or not path.exists()
    return False
