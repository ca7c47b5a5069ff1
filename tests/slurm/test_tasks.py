"""What a node checks, and what a damaged spool gives. Tasks are run by hand, with no scheduler."""

import json
import os
import socket
import subprocess
import time

import pytest

from ledger.errors import Stopped
from ledger.execution.slurm import submitting, upkeep
from ledger.execution.slurm.scheduler import Cluster, Listed, Listing, Task
from ledger.execution.slurm.setbacks import Setbacks
from ledger.execution.spool import SpoolWriter


class Bench:
    """Stands in for the scheduler: it queues tasks, and a test starts or drops them."""

    cluster = Cluster("bench", "bench:1", 1001, hides_others_jobs=False)

    def __init__(self, project):
        self._project = project
        self.tasks = {}
        self.job = 0

    def listing(self):
        return Listing(self.cluster, dict(self.tasks))

    def submit(self, options, script, lock):
        self.job, self.script, self.options = self.job + 1, script, options
        self.tasks[Task(self.job, 0)] = Listed("None", str(script.parent))
        return self.job

    def release(self, job, tasks): ...

    def cancel(self, tasks): ...

    def send(self):
        """Submit what is free as one shard."""
        registry, self.remarks = self._project.api.registry, []
        (self.stage,) = registry.outline().stages
        submitter = submitting.Submitter(registry, submitting.SubmitOptions(1), self.remarks.append)
        self.units = submitter.free_units(self.stage)
        for array in submitter.submit(self.stage, self.units):
            (self.claim,) = array.claims
            self.spool = registry.layout.spool(self.claim.id)

    def run(self, **variables):
        task = {"SLURM_ARRAY_JOB_ID": str(self.job), "SLURM_ARRAY_TASK_ID": "0"}
        node = {"SLURMD_NODENAME": "node7", "SLURM_CPUS_ON_NODE": "1"}
        env = self._project.env | task | node | variables
        done = subprocess.run(["sh", self.script], env=env, capture_output=True, text=True)
        self.tasks.clear()
        return done

    def spool_events(self, *attempts, closed=True):
        """Write the spool of a task that began these cells, each with these fields."""
        writer = SpoolWriter(self.spool, self.claim.id)
        for attempt in attempts:
            started = {"started": time.time(), "device": socket.gethostname(), "cores": 1}
            started |= {"environment": "0" * 64, "index": attempt["index"]}
            writer.write("started", started)
            writer.write("finished", started | {"wall_seconds": 1.0} | attempt)
        if closed:
            begun = {attempt["index"] for attempt in attempts}
            writer.write("closed", {"left": sorted(set(self.claim.body["cells"]) - begun)})
        writer.close()
        self.tasks.clear()


@pytest.fixture
def bench(project, monkeypatch):
    made = Bench(project)
    for module in (submitting, upkeep):
        monkeypatch.setattr(module, "Scheduler", lambda patience: made)
    return made


def finished(*cells):
    record = {"state": "ok", "metrics": {"score": 5}}
    return [{"index": cell, "outcome": "finished", "record": record} for cell in cells]


def last_end(project):
    return project.rows("end")[-1]["body"]


DAMAGE = {
    "torn": (lambda data: data[: data.rindex(b'"score"')], ["ok", "ok", "queued"]),
    "edited": (lambda data: data.replace(b'"score":5', b'"score":9', 1), ["queued", "ok", "ok"]),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_line_gives_a_lost_attempt_and_no_record(project, freeze, bench, kind):
    damage, states = DAMAGE[kind]
    freeze()
    bench.send()
    bench.spool_events(*finished(0, 1, 2))
    bench.spool.write_bytes(damage(bench.spool.read_bytes()))

    assert "torn, edited or foreign" in project.api.collect()["remarks"][0]

    assert project.states() == states
    assert project.outcomes()[states.index("queued")] == ["lost"]
    assert last_end(project)["damaged"] == 1
    assert project.api.collect()["remarks"] == [] and bench.spool.exists()


def test_a_missing_spool_leaves_its_cells_unaccounted(project, freeze, bench):
    freeze(retries=0)
    bench.send()
    bench.spool_events(*finished(0, 1, 2))
    bench.spool.unlink()
    assert project.api.collect()["unaccounted"] == 3

    bench.send()
    bench.spool_events(*finished(0, 1, 2))
    project.api.collect()
    assert "unaccounted" in {caveat["kind"] for caveat in project.api.gate("study")["caveats"]}


def test_foreign_spools_give_no_record_and_are_left_alone(project, freeze, bench):
    freeze()
    bench.send()
    bench.spool_events(*finished(0))
    first, data = bench.spool, bench.spool.read_bytes()
    project.api.collect()
    bench.send()
    bench.tasks.clear()
    stranger = first.with_name(f"{'f' * 20}.spool")
    for path in (first, stranger, bench.spool):  # the first as a killed collector leaves it
        path.write_bytes(data)

    found = project.api.collect()

    assert (found["records"], found["unaccounted"]) == (0, 2)
    assert list(map(os.path.abspath, found["foreign"])) == [str(stranger)]
    assert stranger.read_bytes() == data and not first.exists()


def test_events_after_the_end_are_late(project, freeze, bench):
    freeze()
    bench.send()
    bench.spool_events(*finished(0, 1), closed=False)
    lines = bench.spool.read_bytes().splitlines(keepends=True)
    bench.spool.write_bytes(b"".join(lines[:2]))
    project.api.collect()

    bench.spool.write_bytes(b"".join(lines))

    assert project.api.collect()["late"] == 1
    assert project.api.collect()["late"] == 0
    assert project.states() == ["ok", "queued", "queued"]


def test_collectors_at_once_record_each_cell_once(project, freeze, bench):
    freeze(seeds={"seed": {"range": 300}})
    bench.send()
    bench.spool_events(*finished(*range(300)))
    no_slurm = {"PATH": str(project.outside)}
    with project.api.registry.writing():  # so that they all find the spool due
        collectors = [project.start("collect", "--json", env=no_slurm) for _ in range(2)]
        time.sleep(1.5)

    assert [collector.wait() for collector in collectors] == [0, 0]
    assert sum(json.loads(each.output.read_text())["records"] for each in collectors) == 300
    assert [len(project.rows(kind)) for kind in ("record", "end", "late")] == [300, 1, 0]


def test_a_task_that_starts_after_it_was_given_up_runs_nothing(project, freeze, bench):
    freeze()
    bench.send()
    bench.cluster = Cluster("elsewhere", "elsewhere:1", 1001, hides_others_jobs=False)
    project.api.collect(give_up=bench.claim.id, reason="its cluster is gone")
    assert last_end(project)["given_up"] == "its cluster is gone"
    assert bench.run().returncode
    assert bench.spool.read_bytes() == b""


def _change_input(project):
    project.write("data.txt", "other")


def _change_snapshot(project):
    objects = project.path.glob(".ledger/objects/**/*")
    (code,) = (path for path in objects if path.is_file() and b"def main" in path.read_bytes())
    code.chmod(0o644)
    code.write_bytes(code.read_bytes().replace(b"['seed']", b"['deed']"))


@pytest.mark.parametrize(
    ("spoil", "variables", "told"),
    [
        (_change_input, {}, "The input data is not what was frozen"),
        (_change_snapshot, {}, "was altered"),
        (lambda project: None, {"SLURM_JOB_GPUS": "0", "CUDA_VISIBLE_DEVICES": ""}, "needs 1 GPU"),
    ],
    ids=["input", "snapshot", "gpu"],
)
def test_a_node_runs_nothing_that_fails_its_checks(project, freeze, bench, spoil, variables, told):
    project.write("data.txt", "frozen")
    freeze(top={"inputs": {"data": "data.txt"}})
    bench.send()
    spoil(project)

    assert told in bench.run(**variables).stderr

    assert told in project.api.collect()["remarks"][0]
    assert project.outcomes() == [[]] * 3 and last_end(project)["unaccounted"] == []


def test_a_group_goes_on_only_on_its_own_device(project, freeze, bench):
    freeze(params={"batch": 1}, together=["batch"])
    bench.send()
    place = {"device": "other-host", "slurm": {"job": 1, "task": 0, "node": "node3"}}
    bench.spool_events(finished(0)[0] | place)
    project.api.collect()

    bench.send()
    assert "--nodelist=node3" in bench.options
    assert "--move" in bench.run().stderr
    project.api.retry("study", "node3 is gone", move=True)
    bench.send()
    assert bench.run().returncode == 0
    project.api.collect()
    assert project.states() == ["ok"] * 3


def test_a_group_that_a_worker_began_is_not_submitted(project, freeze, bench):
    freeze(params={"batch": 1}, together=["batch"])
    bench.send()
    bench.spool_events(*finished(0))
    project.api.collect()
    bench.send()
    assert bench.job == 1 and "outside Slurm" in bench.remarks[0]


@pytest.mark.parametrize(("steps", "tasks"), [([None] * 6, 3), ([5] * 6, 4), ([1, 2, 3, 4, 5], 5)])
def test_a_cell_longer_than_its_task_goes_on_only_while_it_advances(
    project, freeze, bench, steps, tasks
):
    freeze()
    setbacks = Setbacks(project.api.registry)
    stopped = None
    for step in steps:
        bench.send()
        setbacks.watch([bench.claim])
        progress = {"progress": {"step": step, "last": {}, "last_finite": {}}} if step else {}
        bench.spool_events({"index": 0, "outcome": "interrupted"} | progress)
        project.api.collect()
        setbacks.catch_up([bench.stage])
        try:
            setbacks.check(bench.stage, bench.units)
        except Stopped as error:
            stopped = str(error)
            break
    assert bench.job == tasks
    assert (stopped is None) if tasks == len(steps) else ("--time" in stopped)
