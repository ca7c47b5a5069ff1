"""Tasks, submitters and controllers that die. No cell is recorded twice, and none goes missing."""

import os
import signal
import subprocess

import pytest
from support import slurm
from support.project import wait_for

from ledger.errors import BadInput
from ledger.execution.collector import Collector

# Seed 2 hangs the first time, having left its executor's process id.
HANGS_ONCE = """
    mark = OUTSIDE / "hanging"
    if cell.params["seed"] == 2 and not mark.exists():
        executor = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]
        mark.write_text(executor)
        time.sleep(120)
    return {"score": 1}
"""
ONE_SHARD = ("submit", "study", "--shards", 1)


def task_of(project):
    place = project.rows("claim")[-1]["body"]["slurm"]
    return f"{place['job']}_{place['task']}"


def unaccounted(project):
    return [end["body"]["unaccounted"] for end in project.rows("end")]


def test_a_preempted_task_is_submitted_again_and_spends_no_retry(project, cluster, freeze):
    freeze(HANGS_ONCE, retries=0, params={"batch": 1}, together=["batch"])
    waiting = project.start(*ONE_SHARD, "--wait")
    project.mark("hanging")

    cluster.run("sbatch", "-p", "urgent", "-c", slurm.CPUS, "-o", "/dev/null", "--wrap", "true")

    assert waiting.wait() == 0, waiting.output.read_text()
    assert project.outcomes() == [["finished"], ["interrupted", "finished"], ["finished"]]
    assert "ReqNodeList=node1" in cluster.run("scontrol", "show", "job", task_of(project))


def test_a_timed_out_task_keeps_what_it_finished(project, cluster, freeze):
    freeze(HANGS_ONCE, retries=0)
    project.ledger(*ONE_SHARD, "--time", 1)
    project.mark("hanging")

    cluster.run("scontrol", "update", f"JobId={task_of(project)}", "EndTime=now+1seconds")
    cluster.drain()  # Slurm looks at time limits twice a minute

    assert "JobState=TIMEOUT" in cluster.run("scontrol", "show", "job", task_of(project))
    project.api.collect()
    assert project.outcomes() == [["finished"], ["interrupted"], []]
    assert project.states() == ["ok", "queued", "queued"]
    assert unaccounted(project) == [[]]


def test_a_killed_task_is_dead_only_once_its_own_cluster_says_so(project, cluster, freeze, shim):
    freeze(HANGS_ONCE)
    project.ledger(*ONE_SHARD)
    os.kill(int(project.mark("hanging")), signal.SIGKILL)
    cluster.drain()

    with cluster.unreachable() as down:
        assert "Could not ask Slurm" in project.ledger("collect", env=down).stderr
    with slurm.Cluster() as other:
        assert "another cluster" in project.ledger("collect", env=other.env).stderr
    failing = shim("squeue", "exit 1")
    assert "Could not ask Slurm" in project.ledger("collect", env=failing).stderr
    assert project.outcomes()[0] == ["finished"] and not project.rows("end")

    assert "without closing" in project.api.collect()["remarks"][0]
    assert project.outcomes() == [["finished"], ["lost"], []]
    assert unaccounted(project) == [[2]]
    assert not list(project.path.glob(".ledger/scratch/*"))


def test_a_pending_task_is_alive_until_it_is_cancelled(project, cluster, freeze, shim, monkeypatch):
    freeze()
    project.ledger("submit", "study", "--partition", "stopped")
    for name, value in {"SQUEUE_STATES": "RUNNING", "SQUEUE_PARTITION": "usual"}.items():
        monkeypatch.setenv(name, value)
    assert project.api.collect()["open"] == 3
    monkeypatch.delenv("SQUEUE_STATES")
    monkeypatch.delenv("SQUEUE_PARTITION")
    with pytest.raises(BadInput, match="scancel"):
        project.api.collect(give_up=project.rows("claim")[0]["id"], reason="impatient")

    cluster.run("scancel", task_of(project))
    spy = shim("squeue", 'echo >> $OUTSIDE/asked; exec $REAL "$@"')
    project.ledger("status", env=spy)
    assert not (project.outside / "asked").exists()

    project.ledger("worker", "--jobs", 1, env=spy)
    assert (project.outside / "asked").read_text() == "\n"
    assert sorted(project.states()) == ["ok", "queued", "queued"]
    assert [len(cells) for cells in unaccounted(project)] == [1, 0]


def test_a_silent_controller_holds_no_one_up_twice(project, cluster, freeze, shim, monkeypatch):
    freeze()
    project.ledger(*ONE_SHARD, "--partition", "stopped")
    with monkeypatch.context() as silence:
        silence.setenv("PATH", shim("scontrol", "exec sleep 100")["PATH"])
        collector = Collector(project.api.registry, patience=0.2)
        assert not collector.collect().ends
    assert "no answer" in collector.slurm.doubts()[0]

    cluster.clear()
    assert not collector.collect().ends
    collector.slurm.interval = 0
    assert collector.collect().ends


def test_a_duplicated_task_runs_nothing(project, cluster, freeze):
    freeze(HANGS_ONCE)
    project.ledger(*ONE_SHARD)
    project.mark("hanging")
    (script,) = project.path.glob(".ledger/slurm/arrays/*/job.sh")
    job, task = task_of(project).split("_")

    same = {"SLURM_ARRAY_JOB_ID": job, "SLURM_ARRAY_TASK_ID": task}
    twin = subprocess.run(["sh", script], env=project.env | same, capture_output=True, text=True)
    assert twin.returncode == 4 and "duplicate" in twin.stderr

    cluster.run("scancel", job)
    cluster.drain()
    project.api.collect()
    assert project.outcomes() == [["finished"], ["interrupted"], []]


def test_a_job_whose_submitter_died_before_the_commit_is_cancelled(project, cluster, freeze, shim):
    freeze()
    project.ledger(*ONE_SHARD, env=shim("sbatch", '$REAL "$@"; kill -9 $PPID'), code=-9)
    assert list(cluster.queue().values()) == ["JobHeldUser"]

    wait_for(lambda: project.api.collect() and not cluster.queue())

    assert not project.rows("claim")
    assert not list(project.path.glob(".ledger/slurm/arrays/*"))


def test_a_job_whose_submitter_died_after_the_commit_is_released(project, cluster, freeze, shim):
    freeze()
    dies = shim("scontrol", '[ $1 = release ] && kill -9 $PPID || exec $REAL "$@"')
    project.ledger("submit", "study", "--shards", 2, env=dies, code=-9)
    assert list(cluster.queue().values()) == ["JobHeldUser"] * 2

    project.api.collect()
    cluster.drain()
    project.api.collect()

    assert project.outcomes() == [["finished"]] * 3


def test_wait_gives_up_on_a_broken_node_and_shows_its_output(project, cluster, freeze):
    freeze()
    done = project.ledger(*ONE_SHARD, "--wait", "--", "--export=PYTHONHOME=/nowhere", code=6)
    assert "3 times in a row" in done.stderr and "No module named 'encodings'" in done.stderr
    assert unaccounted(project) == [[0, 1, 2]] * 3
    assert project.states() == ["queued"] * 3


def test_wait_stops_on_crashes_and_leaves_the_code_free_to_be_mended(project, cluster, freeze):
    freeze("raise ValueError('no good')", seeds={"seed": {"range": 18}})
    arguments = ("--shards", 6, "--max-running", 1, "--wait")
    assert "ValueError: no good" in project.ledger("submit", "study", *arguments, code=6).stderr

    cluster.drain()
    freeze(seeds={"seed": {"range": 18}})
    assert project.outcomes() == [[]] * 18


def test_ctrl_c_leaves_jobs_running_and_close_cancels_them(project, cluster, freeze):
    freeze(HANGS_ONCE, seeds={"seed": [2, 3]})
    waiting = project.start("submit", "study", "--max-running", 1, "--wait")
    project.mark("hanging")
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait() == 130 and "--cancel" in waiting.output.read_text()
    assert len(cluster.queue()) == 2

    project.api.close("study", "enough")
    cluster.drain()

    assert project.api.collect()["open"] == 0
    assert project.outcomes() == [["interrupted"], []]
    assert unaccounted(project) == [[], []]


def test_cancel_gives_cells_back_with_none_unaccounted(project, cluster, freeze):
    freeze()
    waiting = project.start("submit", "study", "--partition", "stopped", "--wait")
    wait_for(lambda: "may never start (PartitionDown)" in waiting.output.read_text())
    waiting.kill()
    assert project.json("submit", "study", "--cancel") == {"cancelled": 3}
    assert not cluster.queue()
    assert unaccounted(project) == [[]] * 3
