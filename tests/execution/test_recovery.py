"""Kills, pauses and interrupts: no result is lost, and nothing stays running."""

import os
import signal

import pytest
from support.project import is_running, wait_for

HANGS_ONCE = """
seed = cell.params['seed']
if seed == 2 and not (OUTSIDE / 'pids').exists():
    Path('last.pt').write_text('epoch 1')
    cell.report(1, score=0.25)
    helper = subprocess.Popen(['sh', '-c', 'trap "" TERM; exec sleep 300'], start_new_session=True)
    warm = os.getppid()
    executor = subprocess.check_output(['ps', '-o', 'ppid=', '-p', str(warm)], text=True)
    (OUTSIDE / 'pids').write_text(f'{os.getpid()} {warm} {executor} {helper.pid}')
    while not (OUTSIDE / 'go').exists():
        time.sleep(0.02)
return {'score': seed, 'resumed': cell.previous and (cell.previous / 'last.pt').read_text()}
"""


def hang(project, **stage):
    project.ledger("freeze", project.study(HANGS_ONCE, **stage))
    worker = project.start("worker")
    names = ["cell", "warm", "executor", "helper"]
    pids = dict(zip(names, map(int, project.mark("pids").split()), strict=True))
    wait_for(
        lambda: any("progress" in (c["running"] or ()) for c in project.api.status()["claims"])
    )
    return worker, pids | {"worker": worker.pid}


@pytest.mark.parametrize(
    "victims", ["cell", "warm", "executor", "worker", "worker executor warm cell"]
)
def test_a_killed_attempt_shows_as_lost_and_resumes(project, victims):
    worker, pids = hang(project)
    for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none can react to another's death
        for victim in victims.split():
            os.kill(pids[victim], number)
    if "worker" in victims:
        wait_for(lambda: "running" not in project.states())
        project.ledger("worker")
    else:
        assert worker.wait() == 0
    assert project.outcomes() == [["finished"], ["lost", "finished"], ["finished"]]
    assert project.api.cells("study")[1]["metrics"] == {"score": 2, "resumed": "epoch 1"}
    assert project.attempts()[1][0]["progress"]["last"] == {"score": 0.25}
    assert not [name for name, pid in pids.items() if name != "executor" and is_running(pid)]
    (caveat,) = [c for c in project.api.gate("study")["caveats"] if c["kind"] == "repeated"]
    assert "seed=2 (lost at step 1 with score=0.25)" in caveat["text"]
    for folder in ("scratch", "locks"):
        assert not list((project.path / ".ledger" / folder).iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_a_clean_queue_and_spends_no_retry(project, number):
    worker, pids = hang(project, retries=0)
    os.killpg(worker.pid, number)
    assert worker.wait() == 128 + number
    assert project.states() == ["ok", "queued", "queued"]
    assert project.api.status()["claims"] == []
    assert not any(map(is_running, pids.values()))
    project.ledger("worker")
    assert project.outcomes()[1] == ["interrupted", "finished"]
    assert project.api.cells("study")[1]["metrics"]["resumed"] == "epoch 1"


def test_what_a_runner_returns_when_told_to_stop_is_no_result(project):
    body = """
    stop = []
    signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
    (OUTSIDE / 'began').write_text('yes')
    while not stop:
        time.sleep(0.01)
    return {'score': 0}
    """
    project.ledger("freeze", project.study(body))
    worker = project.start("worker")
    project.mark("began")
    worker.send_signal(signal.SIGINT)
    worker.wait()
    assert project.outcomes() == [["interrupted"], [], []]


def test_a_paused_worker_is_not_dead_and_looking_writes_nothing(project):
    worker, pids = hang(project, seeds={"seed": [2]})
    for name in ("worker", "executor"):
        os.kill(pids[name], signal.SIGSTOP)
    database = project.path / ".ledger" / "ledger.db"
    before = project.api.receipt(), database.stat().st_mtime_ns
    assert project.json("status")["protocols"][0]["stages"][0]["counts"]["running"] == 1
    assert project.json("cells", "study")[0]["state"] == "running"
    project.ledger("gate", "study", code=3)
    project.ledger("worker")
    project.ledger("collect")
    assert (project.api.receipt(), database.stat().st_mtime_ns) == before
    for name in ("worker", "executor"):
        os.kill(pids[name], signal.SIGCONT)
    (project.outside / "go").touch()
    assert worker.wait() == 0
    assert project.outcomes() == [["finished"]]


def test_results_that_a_killed_worker_never_collected_are_kept(project):
    worker, _pids = hang(project, seeds={"seed": [2]})
    worker.send_signal(signal.SIGSTOP)
    (project.outside / "go").touch()
    wait_for(lambda: not any(claim["alive"] for claim in project.api.status()["claims"]))
    worker.kill()
    assert project.json("collect")["records"] == 1
    assert project.outcomes() == [["finished"]]
    assert project.api.gate("study")["verdict"] == "complete"


def test_cells_of_a_dead_claim_that_left_no_event_are_unaccounted(project):
    worker, pids = hang(project, grid={"arm": ["a", "b"]}, together=["seed"], seeds={"seed": [2]})
    os.kill(pids["executor"], signal.SIGKILL)
    assert worker.wait() == 0
    assert project.outcomes() == [["lost", "finished"], ["finished"]]
    (caveat,) = [c for c in project.api.gate("study")["caveats"] if c["kind"] == "unaccounted"]
    assert "arm=b" in caveat["text"]
