"""Copies of a ledger and of a bundle, in the hands of someone who knows the format."""

import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, replace

import ledger
from ledger import canonical
from ledger.api.auditing import verify_at
from ledger.audit import bag, chainfile
from ledger.registry.actions import rebuild_index
from ledger.store import schema
from ledger.store.chain import GENESIS, link, scope


@dataclass
class Row:
    seq: int
    kind: str | None
    protocol: str | bytes
    stage: int | None
    cell: int | None
    hash: bytes
    link: bytes
    text: bytes | None

    @property
    def body(self):
        return canonical.loads(self.text.decode())

    def set(self, **fields):
        self.text = canonical.dumps(self.body | fields).encode()

    def copy(self, **fields):
        twin = replace(self, seq=None, hash=b"")
        twin.set(**fields)
        return twin

    def withhold(self):
        self.kind, self.protocol, self.text = None, scope(self.protocol), None


class Rows(list):
    def all(self, kind, protocol="study", **fields):
        return [
            row
            for row in self
            if (row.kind, row.protocol) == (kind, protocol) and fields.items() <= row.body.items()
        ]

    def last(self, kind, protocol="study", **fields):
        return self.all(kind, protocol, **fields)[-1]

    def after(self, row, *new):
        place = self.index(row) + 1
        self[place:place] = new

    def redo(self):
        """Number, hash and link every row again, and mend what later rows say of earlier ones."""
        head, ids, places = GENESIS, {}, {None: None}
        for seq, row in enumerate(self, 1):
            places[row.seq or 0], row.seq = seq, seq
            row.stage = places[row.stage]
            if row.kind is not None and not row.kind.startswith("~"):
                row.text = re.sub(rb"[0-9a-f]{64}", lambda id: ids.get(id[0], id[0]), row.text)
                former, row.hash = row.hash, hashlib.sha256(row.text).digest()
                ids[former.hex().encode()] = row.hash.hex().encode()
            whose = row.protocol if row.kind is None else scope(row.protocol)
            row.link = head = link(head, whose, row.hash)
        return self


class Copy:
    def __init__(self, original, path):
        shutil.copytree(original, path, symlinks=True)
        self.path = path

    def verify(self, receipt=None, **anchors):
        return verify_at(self.path, receipt=receipt, **anchors)

    def overwrite(self, path, content):
        path.unlink(missing_ok=True)  # objects are read-only
        path.write_bytes(content)
        self.cover_up()

    def object_with(self, text):
        return next(p for p in self.files.glob("objects/*/*") if text.encode() in p.read_bytes())

    def cover_up(self):
        """Whatever else a careful forger would mend."""


class DatabaseCopy(Copy):
    @property
    def files(self):
        return self.path

    def sql(self, statement):
        with closing(sqlite3.connect(self.path / "ledger.db")) as connection, connection:
            return connection.execute(statement).fetchall()

    def rows(self):
        found = self.sql("SELECT * FROM entries ORDER BY seq")
        return Rows(Row(*columns, body.encode()) for *columns, body in found)

    def store(self, rows):
        with closing(sqlite3.connect(self.path / "ledger.db")) as connection, connection:
            for name in schema.TRIGGERS:
                connection.execute(f"DROP TRIGGER {name}")
            connection.execute("DELETE FROM entries")
            values = [(*list(vars(row).values())[:-1], row.text.decode()) for row in rows]
            connection.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)
            for trigger in schema.TRIGGERS.values():
                connection.execute(trigger)

    def reindex(self):
        with ledger.open(self.path) as opened:
            rebuild_index(opened.registry)


class BundleCopy(Copy):
    @property
    def files(self):
        return self.path / "data"

    def rows(self):
        return Rows(Row(*row) for page in chainfile.pages(self.files / "chain.tsv") for row in page)

    def store(self, rows):
        lines = chainfile.lines([tuple(vars(row).values()) for row in rows])
        (self.files / "chain.tsv").write_bytes(lines)
        self.say(receipt=f"{len(rows)}:{rows[-1].link.hex()}")

    def say(self, **fields):
        about = self.files / "bundle.json"
        about.write_text(
            json.dumps(json.loads(about.read_text()) | fields, indent=1, sort_keys=True) + "\n"
        )
        self.cover_up()

    def cover_up(self):
        for name in ("bagit.txt", "bag-info.txt", "manifest-sha256.txt", "tagmanifest-sha256.txt"):
            (self.path / name).unlink()
        again = bag.Bag(self.path)
        again.hashes = {
            name: hashlib.sha256(content).hexdigest() for name, content in read(self.path).items()
        }
        again.seal(json.loads((self.files / "bundle.json").read_text())["receipt"])

    def run_script(self, *arguments):
        script = [sys.executable, "-I", "-S", self.path / "verify.py", *arguments]
        return subprocess.run(script, capture_output=True, text=True)


def read(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
