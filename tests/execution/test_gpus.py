"""Workers on GPUs, against a stand-in for NVML."""

import json
import signal
from pathlib import Path

import pytest
from support.project import wait_for

SEES = "return {'score': 1, 'sees': os.environ['CUDA_VISIBLE_DEVICES'], 'device': cell.device}"


@pytest.fixture
def machine(project):
    """Eight cards; call it to say which of them others compute on."""
    description = project.outside / "nvml.json"

    def set_busy(*busy):
        cards = [{"uuid": f"GPU-{n}{n}", "processes": [4242] * (n in busy)} for n in range(8)]
        description.with_suffix(".new").write_text(json.dumps({"gpus": cards}))
        description.with_suffix(".new").replace(description)

    set_busy()
    fake = Path(__file__).parents[1] / "support" / "fake_nvml"
    project.env |= {"PYTHONPATH": str(fake), "FAKE_NVML": str(description)}
    project.env["TMPDIR"] = str(project.outside)
    return set_busy


def seen(project):
    return [cell["metrics"]["sees"] for cell in project.api.cells("study")]


def test_a_cell_is_bound_to_its_card_by_uuid(project, machine):
    project.ledger("run", project.study(SEES), "--gpu", 7)
    assert seen(project) == ["GPU-77"] * 3
    assert project.api.cells("study")[0]["metrics"]["device"] == "cuda"
    assert project.attempts()[0][0]["device"] == "GPU-77"


@pytest.mark.parametrize(
    ("stage", "options", "expected"),
    [
        ({}, [], "GPU-22"),
        ({}, ["--jobs", 2], ""),
        ({"gpus": 0}, ["--gpu", 0], ""),
        ({"gpus": 2}, ["--gpu", "5,7"], "GPU-55,GPU-77"),
        ({}, ["--gpu", 0, "--share"], "GPU-00"),
    ],
)
def test_which_cards_a_cell_gets(project, machine, stage, options, expected):
    machine(0, 1)
    project.ledger("run", project.study(SEES, **stage), *options)
    assert seen(project) == [expected] * 3


def test_a_worker_says_why_it_cannot_run_a_stage(project):
    project.ledger("freeze", project.study(SEES, gpus=1))
    assert "needs 1 GPU; this worker has none" in project.ledger("worker").stderr
    assert "driver" in project.ledger("worker", "--gpu", 7, code=2).stderr


def test_a_worker_waits_for_a_card_that_others_use(project, machine):
    machine(7)
    project.ledger("freeze", project.study(SEES))
    first = project.start("worker", "--gpu", 7, "--wait")
    wait_for(lambda: "GPU 7 is in use by process 4242" in first.output.read_text())
    second = project.start("worker", "--gpu", 7)
    wait_for(lambda: "GPU 7 belongs to another ledger worker" in second.output.read_text())
    assert not project.rows("claim")
    machine()
    assert second.wait() == 0
    wait_for(lambda: project.states() == ["ok"] * 3)


def test_groups_run_in_order_each_on_one_card(project, machine):
    body = """
    crashed = OUTSIDE / 'crashed'
    if cell.params == {'arm': 'b', 'seed': 2} and not crashed.exists():
        crashed.touch()
        raise RuntimeError
    return {'score': time.time()}
    """
    gates = {"one_card": "all(same(cells().device, by=['seed']))"}
    file = project.study(body, grid={"arm": ["a", "b", "c"]}, together=["seed"], gates=gates)
    project.ledger("run", file, "--gpu", "5,7")
    assert project.api.gate("study")["verdict"] == "pass"
    records = project.api.records("study")
    assert {record["device"] for record in records} == {"GPU-55", "GPU-77"}
    for seed in (1, 2, 3):
        times = [record["score"] for record in records if record["seed"] == seed]
        assert times == sorted(times)


def test_moving_a_group_takes_a_reason_and_shows_in_the_verdict(project, machine):
    body = """
    if cell.params['arm'] == 'b' and not (OUTSIDE / 'began').exists():
        (OUTSIDE / 'began').write_text('yes')
        time.sleep(300)
    return {'score': 1}
    """
    file = project.study(body, grid={"arm": ["a", "b"]}, together=["seed"], seeds={"seed": [1]})
    project.ledger("freeze", file)
    worker = project.start("worker", "--gpu", 5)
    project.mark("began")
    worker.send_signal(signal.SIGINT)
    worker.wait()
    assert "pinned to GPU-55" in project.ledger("worker", "--gpu", 7).stderr
    assert project.states() == ["ok", "queued"]
    project.ledger("retry", "study", "--move", "--reason", "card 5 burnt out")
    project.ledger("worker", "--gpu", 7)
    shown = project.ledger("gate", "study").stdout
    assert "split over devices" in shown and "card 5 burnt out" in shown
