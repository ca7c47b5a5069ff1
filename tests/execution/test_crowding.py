"""A worker stands back only while others run instant cells on every core."""

import os
import socket
import time

import pytest

from ledger.api import Ledger
from ledger.execution import crowding
from ledger.registry import claims


@pytest.fixture
def writing(project, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    file = project.study(seeds={"seed": {"range": 20}})
    with Ledger.open(project.path, create=True) as opened:
        opened.freeze(project.path / file)
        with opened.registry.writing() as transaction:
            yield transaction


def test_a_worker_stands_back_only_from_a_host_full_of_instant_cells(writing, monkeypatch):
    (stage,) = writing.outline.stages

    def claim(worker, seconds=None, host=None):
        place = {"worker": worker, "executor": worker, "host": host or socket.gethostname()}
        made = claims.claim(writing, stage, claims.claimable(writing, stage, None, 1), **place)
        if seconds is not None:
            attempt = {"index": made.body["cells"][0], "outcome": "crashed", "cores": 1}
            claims.add_attempts(writing, made, [attempt | {"wall_seconds": seconds}])

    def stands_back(worker="new", later=0):
        now = time.time() + later
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now)
            return crowding.is_saturated(writing, stage, worker)

    claim("first")
    claim("far", host="another")
    assert not stands_back()
    claim("second")
    assert stands_back() and not stands_back("second") and not stands_back(later=3)
    claim("second", seconds=0.001)
    assert stands_back() and not stands_back(later=3)  # they may be paused
    claim("second", seconds=2)
    assert not stands_back()
