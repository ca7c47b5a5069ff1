"""The database's making, upgrading and locking, where the harness cannot aim."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import sys

import pytest
from faults.subject import NEXT_MIGRATION

import ledger.migrations
from ledger.errors import BadInput, VerificationFailed
from ledger.store import database, schema
from ledger.store.database import Database


@pytest.fixture
def file(tmp_path):
    Database.create(tmp_path / "ledger.db")
    return tmp_path / "ledger.db"


def test_drafts_of_killed_creations_go(tmp_path):
    for name in ("draft-1.db", "draft-1.db-journal"):
        (tmp_path / name).write_text("half")
    Database.create(tmp_path / "ledger.db")
    assert os.listdir(tmp_path) == ["ledger.db"]


def test_a_journal_without_its_database_is_never_played_into_a_new_one(tmp_path):
    (tmp_path / "ledger.db-journal").write_text("pages")
    with pytest.raises(BadInput, match="a database that is gone"):
        Database.create(tmp_path / "ledger.db")
    assert os.listdir(tmp_path) == ["ledger.db-journal"]


def test_a_migration_that_drops_a_guard_is_undone(file, tmp_path, monkeypatch):
    scripts = shutil.copytree(ledger.migrations.__path__[0], tmp_path / "migrations")
    careless = NEXT_MIGRATION.format(current=schema.REVISION).replace("TRIGGERS.values()", "()")
    (scripts / "versions/next.py").write_text(careless)
    monkeypatch.setattr(database, "MIGRATIONS", str(scripts))
    monkeypatch.setattr(schema, "REVISION", "9000")
    before = file.read_bytes()
    with pytest.raises(VerificationFailed, match="trigger"):
        Database.open(file)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        ("UPDATE alembic_version SET version_num = '0000'", "not a ledger"),
        ("DROP TABLE alembic_version", "altered by hand"),
    ],
)
def test_a_format_that_was_never_written_is_refused(file, harm, cause):
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute(harm)
    with pytest.raises((BadInput, VerificationFailed), match=cause):
        Database.open(file)


def test_ctrl_z_waits_for_the_end_of_a_transaction(file):
    script = f"""if True:
        import os, pathlib, signal
        from ledger.store.database import Database
        signal.signal(signal.SIGTSTP, lambda *_: os.kill(os.getpid(), signal.SIGSTOP))
        with Database(pathlib.Path({str(file)!r})).writing():
            os.kill(os.getpid(), signal.SIGTSTP)
    """
    with subprocess.Popen([sys.executable, "-c", script]) as paused:
        try:
            assert os.WIFSTOPPED(os.waitpid(paused.pid, os.WUNTRACED)[1])
            with contextlib.closing(sqlite3.connect(file, timeout=0)) as connection:
                connection.execute("BEGIN EXCLUSIVE")
        finally:
            paused.send_signal(signal.SIGKILL)
