"""Submissions that go well, and those that are refused."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import slurm

FAKE_NVML = Path(slurm.__file__).with_name("fake_nvml")


def leftovers(project):
    folder = project.path / ".ledger"
    places = ("slurm/arrays", "scratch", "spools", "locks")
    return [path for place in places for path in (folder / place).glob("*")]


def test_wait_runs_every_stage_in_arrays_that_the_cluster_allows(project, cluster, freeze):
    project.study("return {'score': int(os.environ['OMP_NUM_THREADS'])}")
    first = {"role": "development", "run": "train:main", "metrics": ["score"]}
    first["seeds"] = {"seed": {"range": 14}}
    second = first | {"after": ["first"], "seeds": {"seed": [20, 21]}, "together": ["seed"]}
    second |= {"grid": {"arm": ["a", "b"]}, "gates": {"one_thread": "all(cells().score == 1)"}}
    freeze(file=project.protocol({"first": first, "second": second}))
    hostile = {
        "SBATCH_WAIT": "1",
        "SBATCH_REQUEUE": "1",
        "SBATCH_ARRAY_INX": "3",
        "SBATCH_PARTITION": "stopped",
        "SLURM_CPUS_PER_TASK": "2",
        "SQUEUE_STATES": "FAILED",
        "OMP_NUM_THREADS": "64",
    }

    arguments = ("submit", "study", "--shards", 7, "-p", "usual", "--wait", "--json")
    assert json.loads(project.ledger(*arguments, env=hostile).stdout)["verdict"] == "pass"

    assert project.outcomes() == [["finished"]] * 18
    places = [attempts[0]["slurm"] for attempts in project.attempts()]
    tasks = [(place["job"], place["task"]) for place in places]
    assert sorted(task for _, task in set(tasks[:14])) == [0, 0, 1, 2, 3, 4, 5]
    by_seed = {}
    for cell, task in zip(project.api.cells("study/second"), tasks[14:], strict=True):
        by_seed.setdefault(cell["params"]["seed"], set()).add(task)
    assert [len(used) for used in by_seed.values()] == [1, 1]
    assert {place["node"] for place in places} == {"node1"}
    assert project.attempts()[0][0]["device"] == socket.gethostname()
    assert project.api.status()["protocols"][0]["stages"][0]["core_hours"] > 0
    assert leftovers(project) == []


@pytest.mark.parametrize("name", ["50%j of $(it) 's #1", "back\\slash %a"])
def test_paths_and_options_stay_text(project, cluster, freeze, name):
    project.path = project.path.rename(project.path.with_name(name))
    freeze()
    comment = 'a b; "$(touch x)" # \\ \'c'
    resources = ("--time", "2h", "--mem", "1G", "--cpus", 2, "--", "--comment", comment)

    job = project.json("submit", "study", "--shards", 1, *resources[:-3], "--dry-run")
    assert "#SBATCH --time=120\n" in job["scripts"][0]
    assert not cluster.queue() and not project.rows("claim")

    project.ledger("submit", "study", "--shards", 1, *resources)
    job = project.rows("claim")[0]["body"]["slurm"]["job"]
    shown = cluster.run("scontrol", "show", "job", job)
    for setting in (f"Comment={comment}", "TimeLimit=02:00:00", "Requeue=0", "MinMemoryNode=1G"):
        assert setting in shown
    cluster.drain()
    project.api.collect()
    assert project.states() == ["ok"] * 3


def test_tasks_get_their_own_cards_by_uuid(project, cluster, freeze):
    body = """
        (OUTSIDE / str(cell.params["seed"])).write_text("here")
        while len(list(OUTSIDE.glob("[12]"))) < 2:
            time.sleep(0.05)
        return {"score": os.environ["CUDA_VISIBLE_DEVICES"]}
    """
    freeze(body, gpus=1, seeds={"seed": [1, 2]})
    machine = project.outside / "machine.json"
    machine.write_text(json.dumps({"gpus": [{"uuid": "GPU-aaaa"}, {"uuid": "GPU-bbbb"}]}))

    project.ledger("submit", "study", env={"PYTHONPATH": str(FAKE_NVML), "FAKE_NVML": str(machine)})
    cluster.drain()
    project.api.collect()

    seen = [cell["metrics"]["score"] for cell in project.api.cells("study")]
    assert sorted(seen) == ["GPU-aaaa", "GPU-bbbb"]
    assert [attempts[0]["device"] for attempts in project.attempts()] == seen


def test_cells_that_a_worker_takes_meanwhile_are_left_to_it(project, cluster, freeze, shim):
    body = """
        if "SLURM_JOB_ID" not in os.environ and cell.params["seed"] == 2:
            os.kill(int((OUTSIDE / "worker").read_text()), signal.SIGINT)
            time.sleep(60)
        return {"score": 1}
    """
    freeze(body)
    worker = f"echo $$ > $OUTSIDE/worker; exec {sys.executable} -m ledger worker --jobs 1"

    project.ledger("submit", "study", env=shim("sbatch", f"sh -c '{worker}' >&2; $REAL \"$@\""))
    cluster.drain()
    project.api.collect()

    assert project.outcomes() == [["finished"], ["interrupted", "finished"], ["finished"]]
    assert ["slurm" in attempts[-1] for attempts in project.attempts()] == [False, True, True]
    assert leftovers(project) == []


def test_a_job_that_slurm_refuses_leaves_nothing(project, cluster, freeze):
    freeze()
    receipt = project.api.receipt()
    done = project.ledger("submit", "study", "--partition", "nowhere", code=2)
    assert "nvalid partition" in done.stderr
    assert project.api.receipt() == receipt
    assert leftovers(project) == []


def test_without_slurm_there_is_a_dry_run_and_a_clear_error(project, freeze):
    freeze()
    bare = {"PATH": str(project.outside)}
    assert (
        "#SBATCH --array=0-2\n" in project.ledger("submit", "study", "--dry-run", env=bare).stdout
    )
    assert "ledger worker" in project.ledger("submit", "study", env=bare, code=2).stderr


def test_a_node_imports_no_database():
    code = "import sys, ledger.execution.slurm.node; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ledger.execution.executor" in modules
    assert not {"sqlalchemy", "sqlite3"} & set(modules)
