"""Faults at the moments that chance seldom hits."""

import contextlib
import os
import resource
import signal
import sqlite3
import subprocess
import sys

import pytest
from support.project import is_running, wait_for

from ledger.execution.child import processes

WAITS = """
if not (OUTSIDE / 'go').exists():
    warm = os.getppid()
    executor = subprocess.check_output(['ps', '-o', 'ppid=', '-p', str(warm)], text=True)
    (OUTSIDE / 'pids').write_text(f'{os.getpid()} {warm} {executor}')
    while not (OUTSIDE / 'go').exists():
        time.sleep(0.02)
"""
RETURNS = "return {'score': cell.params['seed']}"


def waiting(project, rest=RETURNS, **stage):
    """A worker whose first cell waits for `go`, and the pids of the cell, warm parent, executor."""
    worker = project.start("run", project.study(WAITS + rest, **stage))
    return worker, *map(int, project.mark("pids").split())


def go(project):
    (project.outside / "go").touch()


def at_every_start(project, code):
    """Have each Python run this before anything else."""
    start = "import os, sys, time\nmark = os.environ['OUTSIDE'] + '/mark'\n"
    (project.outside / "sitecustomize.py").write_text(start + code)
    folders = [str(project.outside), project.env.get("PYTHONPATH")]
    project.env["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


def scores(project):
    return [cell["metrics"].get("score") for cell in project.api.cells("study")]


def test_a_job_that_a_failed_process_left_unread_never_reaches_another_cell(project):
    at_every_start(
        project,
        "if '\"spawned\"' in sys.orig_argv[-1] and not os.path.exists(mark):\n"
        "    os.mkdir(mark)\n"
        "    os._exit(3)\n",
    )
    file = project.study(retries=0)
    project.edit("train.py", "def main", "HELD = open(__file__)\ndef main")
    project.ledger("run", file, code=3)
    assert scores(project) == [None, 2, 3]


def test_a_thread_that_a_start_up_hook_leaves_harms_no_import(project):
    at_every_start(
        project,
        "import threading\nthreading.Thread(target=time.sleep, args=[300], daemon=True).start()",
    )
    file = project.study(
        "return {'score': len(cell.params['long'])}", params={"long": "x" * 9000}, seeds={"seed": 1}
    )
    project.edit("train.py", "def main", "import concurrent.futures.thread\ndef main")
    project.ledger("run", file)
    assert scores(project) == [9000]


def test_a_result_that_was_sent_before_the_stop_is_kept(project):
    worker, cell, _, executor = waiting(project, seeds={"seed": [1]})
    os.kill(executor, signal.SIGSTOP)
    go(project)
    wait_for(lambda: not is_running(cell))
    worker.kill()
    worker.wait()
    os.kill(executor, signal.SIGCONT)
    wait_for(lambda: project.api.collect()["open"] == 0)
    assert project.outcomes() == [["finished"]]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limits another process's files")
def test_a_disk_that_fails_after_the_runner_returned_loses_no_result(project):
    rest = f"import atexit\natexit.register(print, 'x' * 100_000)\n{RETURNS}"
    worker, _, _, executor = waiting(project, rest, seeds={"seed": [1]})
    resource.prlimit(executor, resource.RLIMIT_FSIZE, (50_000, 50_000))
    go(project)
    assert worker.wait() == 6
    assert "No retry was spent" in worker.output.read_text()
    assert scores(project) == [1]
    project.api.verify()


@pytest.mark.parametrize("its_fork_survives", [False, True])
def test_an_interpreter_that_dies_between_claims_costs_no_retry(project, its_fork_survives):
    if its_fork_survives:  # as when the kill comes before the fork has asked to share its fate
        at_every_start(
            project,
            "from ledger.execution.child import processes\nprocesses.die_with_parent = int\n",
        )
    lingers = f"time.sleep(0.6 * (cell.params['seed'] == 2))\n{RETURNS}"
    worker, _, warm, _ = waiting(project, lingers, retries=0)
    worker.send_signal(signal.SIGSTOP)
    go(project)
    wait_for(lambda: not project.api.status()["claims"][0]["alive"])
    os.kill(warm, signal.SIGKILL)
    wait_for(lambda: not is_running(warm))
    worker.send_signal(signal.SIGCONT)
    assert worker.wait() == 0
    assert project.outcomes() == [["finished"]] * 3


def test_an_interrupt_while_the_executor_starts_leaves_nothing_unaccounted(project):
    project.ledger("freeze", project.study())
    at_every_start(
        project,
        "while 'ledger.execution.serving' in sys.orig_argv and not os.path.exists(mark):\n"
        "    open(mark + '-pid', 'w').write(str(os.getpid()))\n"
        "    time.sleep(0.05)\n",
    )
    worker = project.start("worker")
    executor = int(project.mark("mark-pid"))
    wait_for(lambda: project.rows("claim"))
    worker.send_signal(signal.SIGINT)
    os.kill(executor, signal.SIGINT)  # as the worker is about to
    (project.outside / "mark").touch()
    assert worker.wait() == 130
    assert "Traceback" not in worker.output.read_text()
    assert [end["body"]["unaccounted"] for end in project.rows("end")] == [[]]


def test_a_worker_stops_when_its_executors_keep_dying_at_once(project):
    project.ledger("freeze", project.study())
    at_every_start(
        project, "if 'ledger.execution.serving' in sys.orig_argv: os.kill(os.getpid(), 9)"
    )
    assert "executors in a row were killed" in project.ledger("worker", code=6).stderr
    assert project.states() == ["queued"] * 3


def test_a_worker_that_waits_for_the_database_can_be_stopped(project):
    worker, *_ = waiting(project)
    file = project.path / ".ledger/ledger.db"
    with contextlib.closing(sqlite3.connect(file, timeout=60)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        wait_for(lambda: worker.send_signal(signal.SIGINT) or worker.poll() is not None)
    assert "bug in ledger" not in worker.output.read_text()
    wait_for(lambda: project.api.collect()["open"] == 0)
    project.api.verify()


@pytest.mark.parametrize("folder", ["spools", "locks"])
def test_a_worker_outlives_the_removal_of_its_own_files(project, folder):
    worker, *_ = waiting(project)
    for path in (project.path / ".ledger" / folder).iterdir():
        path.unlink()
    go(project)
    assert worker.wait() == 0
    assert scores(project) == [1, 2, 3]
    project.api.verify()


def test_a_cell_that_removes_its_working_folder_harms_no_other(project):
    body = """
    import shutil
    score = len(Path('notes.txt').read_text())
    shutil.rmtree(cell.dir)
    return {'score': score}
    """
    project.write("notes.txt", "frozen")
    project.ledger("run", project.study(body, retries=0))
    assert scores(project) == [6, 6, 6]


def test_stashing_and_switching_branch_mid_stage_change_nothing(project):
    project.git("init", "-b", "main")
    project.write("value.py", "VALUE = 'committed'")
    project.git("add", ".")
    project.git("commit", "-m", "first")
    project.write("value.py", "VALUE = 'frozen'")
    rest = "import value\nreturn {'score': value.VALUE + Path('value.py').read_text()[-8:]}"
    worker, _, _, executor = waiting(project, rest)
    project.git("stash", "--include-untracked")
    project.git("switch", "--orphan", "empty")
    assert [path.name for path in sorted(project.path.iterdir())] == [".git", ".ledger"]
    os.kill(executor, signal.SIGKILL)  # so that a new one has to start from the snapshot
    go(project)
    assert worker.wait() == 0
    assert scores(project) == ["frozen'frozen'"] * 3


def test_orphans_are_found_by_their_mark_without_proc(tmp_path, monkeypatch):
    marks = [f"{tmp_path}/a b", f"{tmp_path}/a bc"]
    marked, other = (
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, env={"MARK": m})
        for m in marks
    )
    with marked, other, monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        processes.end_those_with("MARK", marks[0])
        assert (marked.wait(), other.poll()) == (-signal.SIGKILL, None)
        other.kill()
