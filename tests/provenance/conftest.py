import os
import subprocess

import pytest

from ledger.provenance.code import snapshot
from ledger.provenance.hashes import HashCache
from ledger.provenance.objects import Objects


class Project:
    """A folder to fill, commit and snapshot."""

    def __init__(self, path, objects, cache):
        self.path, self.objects, self.cache = path, objects, cache
        path.mkdir(parents=True, exist_ok=True)

    def at(self, name):
        return Project(self.path / name, self.objects, self.cache)

    def write(self, *names, text=None):
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(os.fsencode(name if text is None else text))
        return self

    def link(self, name, target):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).symlink_to(target)
        return self

    def git(self, *arguments):
        settings = ["user.name=Test", "user.email=test@example.org", "protocol.file.allow=always"]
        command = ["git", *(part for item in settings for part in ("-c", item)), *arguments]
        done = subprocess.run(command, cwd=self.path, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def init(self):
        self.git("init", "--quiet", "--template=")
        return self

    def commit(self):
        self.init().git("add", "--all")
        self.git("commit", "--quiet", "--message", "Work")
        return self

    def snapshot(self, code=None, *, inputs=(), protocols=lambda paths: set()):
        return snapshot(
            self.path,
            code,
            leave_out=[self.path / name for name in inputs],
            also_leave_out=protocols,
            objects=self.objects,
            cache=self.cache,
        )


@pytest.fixture
def objects(tmp_path):
    return Objects(tmp_path / "objects")


@pytest.fixture
def cache(tmp_path):
    return HashCache(tmp_path / "hashes")


@pytest.fixture
def project(tmp_path, objects, cache, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return Project(tmp_path / "project", objects, cache)


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that the hash cache had to read."""
    from ledger.provenance import hashes

    names, hash_file = [], hashes.hash_file

    def counted(path):
        names.append(os.path.basename(path))
        return hash_file(path)

    monkeypatch.setattr(hashes, "hash_file", counted)
    return names
