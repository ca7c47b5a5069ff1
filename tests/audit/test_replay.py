"""A replay reruns frozen code, says how far it agrees, and changes no record."""

import json
import math
import re
import shutil
import signal
import sys

import pytest
from support.project import Project, wait_for

import ledger
from ledger import canonical
from ledger.errors import BadInput, Refused, VerificationFailed
from ledger.execution import once, setups, stored_runner
from ledger.protocol.model import Stage
from ledger.state import agreement

RUNNER = """
import os, time

def main(cell):
    print("working", flush=True)
    if os.environ.get("STALL"):
        time.sleep(60)
    if os.environ.get("BREAK") or (cell.params.get("hidden") and cell.params["seed"] == 12):
        raise RuntimeError("broken")
    (cell.dir / "model.txt").write_text("weights")
    score = cell.params["seed"] + float(cell.input("data").read_text())
    return {"score": score + float(os.environ.get("DRIFT", 0)), "pid": os.getpid()}
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """`main` has its verdict, `blind` one record of two, and `later` none."""
    project = Project(tmp_path_factory.mktemp("replay"))
    project.write("train.py", RUNNER)
    project.write("data.txt", "0.5")
    project.write("test.txt", "held out")
    stage = {"run": "train:main", "metrics": ["score"], "retries": 0}
    stages = {
        "main": stage | {"seeds": {"seed": [1, 2]}, "opens": ["test"]},
        "blind": stage | {"seeds": {"seed": [11, 12]}, "params": {"hidden": 1}, "blind": True},
        "later": stage | {"seeds": {"seed": 21}, "after": ["blind"]},
    }
    inputs = {"data": "data.txt", "test": {"path": "test.txt", "sealed": True}}
    project.ledger("run", project.protocol(stages, inputs=inputs), code=3)
    project.write("train.py", "raise SystemExit('the work tree has moved on')")
    yield project
    project.close()


@pytest.fixture
def study(project, finished):
    shutil.copytree(finished.path, project.path, dirs_exist_ok=True)
    return project


def first_cell(project, stage="main"):
    return project.api.cells(f"study/{stage}")[0]["id"]


def replay(project, stage="main", **options):
    return project.api.replay(first_cell(project, stage), **options)


def caveats(project):
    return [c["text"] for c in project.api.gate("study/main")["caveats"] if c["kind"] == "replay"]


def test_the_frozen_code_gives_the_same_metrics_and_opens_the_seal_on_record(study):
    records, verdict = study.rows("record"), study.api.gate("study/main")["id"]
    shown = study.ledger("replay", first_cell(study)[:8]).stdout
    assert "identical" in shown.splitlines()[0]
    assert "1 artifact identical" in shown
    begun, ended = study.rows("replay")
    score, pid = ended["body"]["replayed"]["metrics"]
    assert (score["recorded"], score["replayed"], score["absolute"]) == (1.5, 1.5, 0)
    assert (pid["declared"], pid["identical"], ended["body"]["identical"]) == (False, False, True)
    assert study.rows("opening")[-1]["body"]["replay"] == begun["id"]
    assert study.api.logs(ended["id"])["log"] == "working\n"
    assert (study.rows("record"), study.api.gate("study/main")["id"]) == (records, verdict)
    assert caveats(study) == []


def test_a_difference_is_measured_and_shown_with_the_verdict(study, monkeypatch):
    monkeypatch.setenv("DRIFT", "0.5")
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "7")
    ended = replay(study)
    score = ended["replayed"]["metrics"][0]
    assert (score["replayed"], score["absolute"], score["relative"]) == (2.0, 0.5, 0.25)
    changed = {each["what"]: each["replayed"] for each in ended["replayed"]["circumstances"]}
    assert changed == {"$NVIDIA_TF32_OVERRIDE": "7"}
    assert study.api.cells("study/main")[0]["metrics"]["score"] == 1.5
    assert caveats(study)[0].startswith("1 of 1 replay differed")


def test_a_crash_or_a_kill_hides_nothing(study, monkeypatch):
    process = study.start("replay", first_cell(study), env={"STALL": "1"})
    wait_for(lambda: "working" in process.output.read_text())
    process.send_signal(signal.SIGKILL)
    process.wait()
    monkeypatch.setenv("BREAK", "1")
    assert replay(study)["outcome"] == "crashed"
    assert len(study.rows("replay")) == 3
    assert caveats(study)[0].startswith("2 of 2 replays")
    assert study.api.verify()["verified"]


@pytest.mark.parametrize(("stage", "why"), [("later", "would be a peek"), ("blind", "is blind")])
def test_what_is_not_known_yet_is_refused_and_nothing_runs(study, stage, why):
    folders = sorted(study.api.registry.layout.attempts.iterdir())
    with pytest.raises(Refused, match=why):
        replay(study, stage)
    assert study.rows("refusal")[-1]["body"]["request"] == "replay"
    assert sorted(study.api.registry.layout.attempts.iterdir()) == folders
    hidden_score = r"(?<!\d)11\.5(?!\d| ms)"  # not within a time or a duration
    assert not re.search(hidden_score, json.dumps(study.api.history(everything=True)))


def test_inputs_must_be_the_frozen_ones(study):
    moved = study.outside / "data.txt"
    (study.path / "data.txt").rename(moved)
    study.write("data.txt", "0.6")
    with pytest.raises(Refused, match="the input data is not what study/main froze"):
        replay(study)
    with pytest.raises(BadInput, match="no such input"):
        replay(study, inputs={"date": moved})
    assert replay(study, inputs={"data": moved})["identical"]


def test_an_imported_cell_has_no_code(study):
    results = study.write("results.csv", "seed,score\n1,1\n2,2\n")
    study.api.import_results("study/main", results)
    with pytest.raises(BadInput, match="was imported"):
        replay(study, "main-imported")


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_reviewer_replays_from_a_bundle_into_a_ledger_of_their_own(study):
    bundle, desk, cell = study.outside / "audit", study.outside / "desk", first_cell(study)
    replay(study)
    study.api.export("study", bundle)
    exported = files_in(bundle)
    desk.mkdir()
    given = [f"--input={name}={study.path / name}.txt" for name in ("data", "test")]
    inside = study.ledger("replay", cell, "--bundle", ".", *given, cwd=bundle, code=2)
    assert "inside the bundle" in inside.stderr
    done = study.ledger("replay", cell[:12], "--bundle", bundle, *given, "--json", cwd=desk)
    assert "runs the bundle's code" in done.stderr
    assert json.loads(done.stdout)["identical"]
    assert files_in(bundle) == exported

    with ledger.open(desk) as own:
        kinds = [row["kind"] for row in own.history("study")]
        assert kinds == ["replay", "opening", "environment", "replay"]
        assert own.verify()["verified"]
        with pytest.raises(BadInput, match="--input data=PATH"):
            own.replay(cell, bundle=bundle)
        with pytest.raises(Refused, match="is blind"):
            own.replay(first_cell(study, "blind"), bundle=bundle)
        (code,) = (path for path, text in exported.items() if text == RUNNER.lstrip().encode())
        code.unlink()
        code.write_text(RUNNER.replace("weights", "others"))
        with pytest.raises(VerificationFailed):
            own.replay(cell, bundle=bundle)


def test_a_bundled_runner_of_another_revision_runs_from_its_stored_source(study):
    registry = study.api.registry
    sources = {
        "ledger/runners/__init__.py": b"",
        "ledger/runners/rank_floor/__init__.py": b"from ledger.runners.rank_floor.pls import main",
        "ledger/runners/rank_floor/pls.py": b"def main(cell): return {'era': 'frozen'}",
    }
    files = {name: [registry.objects.put(text), len(text), False] for name, text in sources.items()}
    tree = registry.objects.put(canonical.dumps({"files": files, "links": {}}).encode())
    spec = Stage("main", run="ledger.runners.rank_floor:main", metrics=["era"])
    assert not stored_runner.is_installed(spec.run, tree)
    place = {"folder": ".", "workdir": "."}
    setup = setups.setup_of(registry.layout, spec, tree, place, {}, sys.executable)
    setup = stored_runner.from_stored_source(setup, registry.objects)
    attempt = once.run_once(registry.layout, "0" * 64, setup, {}, None)
    assert attempt["record"]["metrics"] == {"era": "frozen"}


@pytest.mark.parametrize(
    ("recorded", "replayed", "expected"),
    [
        (0.1, 0.3, (False, 0.2, 2 / 3)),
        (0.0, 0.0, (True, 0, 0)),
        (1, 1.0, (False, 0, 0)),
        (2**64, 2**64 + 1, (False, 1, pytest.approx(2**-64))),
        (math.nan, math.nan, (True, None, None)),
        (math.nan, None, (False, None, None)),
        (True, 1, (False, None, None)),
        ([1, math.nan, 4], [2, math.nan, 8], (False, 4, 0.5)),
        ([1], [1, 2], (False, None, None)),
    ],
)
def test_agreement_of_one_metric(recorded, replayed, expected):
    (found,) = agreement.of_metrics({"a": {"b": recorded}}, {"a": {"b": replayed}}, ["a.b"])
    assert found["declared"]
    assert (found["identical"], found["absolute"], found["relative"]) == expected
