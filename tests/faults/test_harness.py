"""Short runs of the harness. It is a process of its own, since it adopts orphans and mounts."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the harness reads /proc"),
    pytest.mark.timeout(900),
]


def harness(*options):
    script = Path(__file__).with_name("harness.py")
    command = [sys.executable, script, *map(str, options)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_nothing_is_lost_or_recorded_twice_under_faults():
    figures = harness("--seed", 1, "--faults", 40)
    assert figures["faults"] >= 40 and figures["records"] == 72 * figures["rounds"]


def test_32_workers_and_a_writer_that_holds_the_lock_for_10_seconds_run_each_cell_once():
    figures = harness("--workers", 32, "--cells", 1000)
    assert figures["executions"] == figures["records"] == 1000
    assert figures["workers_that_claimed"] > 8
