import os
import shutil
import sys

import pytest
from support import slurm

from ledger.api import Ledger


@pytest.fixture(scope="session")
def _cluster():
    if why := slurm.unavailable():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"No Slurm: {why}.")
    with slurm.Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster, project, monkeypatch):
    """The project's commands, and its `api`, talk to this cluster. Its queue starts empty."""
    project.env |= _cluster.env
    monkeypatch.setenv("SLURM_CONF", _cluster.env["SLURM_CONF"])
    yield _cluster
    _cluster.clear()


@pytest.fixture
def freeze(project, monkeypatch):
    """Freezes a study in this process, which saves starting one."""
    monkeypatch.setenv("OUTSIDE", str(project.outside))

    def freeze(*body, file=None, **stage):
        with Ledger.open(project.path, create=True) as ledger:
            file = file or project.study(*body, **stage)
            ledger.freeze(project.path / file, python=sys.executable)

    return freeze


@pytest.fixture
def shim(project):
    """Puts a shell script before one of Slurm's commands; `$REAL` is the command itself."""

    def shim(program, script):
        folder = project.outside / f"shim-{program}"
        folder.mkdir(exist_ok=True)
        (folder / program).write_text(f"#!/bin/sh\nREAL={shutil.which(program)}\n{script}\n")
        (folder / program).chmod(0o755)
        return {"PATH": f"{folder}:{project.env['PATH']}"}

    return shim
