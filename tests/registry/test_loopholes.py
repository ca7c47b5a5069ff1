"""Detours round the rules are refused or show in the verdict, and odd designs do not jam."""

import os
import subprocess

import pytest
from support.project import LEDGER

from ledger.api import Ledger, checking, drafting
from ledger.api.trying import TryOptions, try_cell
from ledger.cli.verdicts import show_verdict
from ledger.errors import BadInput, Refused
from ledger.execution.worker import Observer, Worker, WorkOptions
from ledger.registry import claims, freezing
from ledger.store.layout import Layout

RUNNER = """
print('score', 86420864)
if cell.params.get('crash'):
    raise RuntimeError
return {'score': cell.params.get('rate', 1) + int(cell.params.get('seed', 0))}
"""
FAILS = {"high": "min(cells().score) > 100"}
SEALED = {"test": {"path": "data/test.txt", "sealed": True}}


def stage(seed=None, **keys):
    runner = {} if "command" in keys else {"run": "train:main"}
    seeds = {} if seed is None else {"seeds": {"seed": seed}}
    return runner | {"metrics": ["score"], "retries": 0} | seeds | keys


def screen(seed=0, **keys):
    return stage(seed, role="development", **keys)


class Lab:
    """All in this process, and without probing runners, to be quick."""

    def __init__(self, project, ledger):
        self.project, self.ledger, self.registry = project, ledger, ledger.registry

    def write(self, stages, name="study", **top):
        return self.project.path / self.project.protocol(stages, name, **top)

    def freeze(self, stages, name="study", reuse=None, **top):
        draft = drafting.read(self.registry, self.write(stages, name, **top), None, probe=False)
        return freezing.freeze(self.registry, draft, reuse)

    def work(self, *names):
        Worker(self.registry, WorkOptions(names=names, jobs=1), Observer()).run()

    def claim(self, name):
        """Start a stage without running anything."""
        with self.registry.writing() as transaction:
            (frozen,) = transaction.outline.named(name)
            cells = claims.claimable(transaction, frozen, None, 1)
            claims.claim(transaction, frozen, cells, host="elsewhere", device="elsewhere")

    def try_(self, stages, name="study", top=None, **settings):
        file = self.write(stages, name, **(top or {}))
        return try_cell(self.registry, file, TryOptions(settings=settings))

    def caveats(self, name="study"):
        return "\n".join(caveat["text"] for caveat in self.ledger.gate(name)["caveats"])


@pytest.fixture
def lab(project):
    project.study(RUNNER)
    with Ledger.open(project.path, create=True) as ledger:
        yield Lab(project, ledger)
        ledger.verify()


def test_a_selected_seed_is_a_used_seed(lab):
    best = {"best": {"value": "cells().seed", "order": "-cells().score"}}
    stages = {"screen": screen([1, 2], select=best), "confirm": stage({"selected": "screen.best"})}
    with pytest.raises(Refused, match="study/screen used seed"):
        lab.freeze(stages)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"params": {"split": 5}}, {"seeds": {"split": [5, 6]}}),
        ({"seeds": {"split": [5, 6]}}, {"grid": {"split": [5, 6]}}),
    ],
)
def test_a_seed_is_used_wherever_it_is_written(lab, first, second):
    with pytest.raises(Refused, match=r"study/screen used \w+ 5"):
        lab.freeze({"screen": screen(None, **first), "confirm": stage(**second)})


def test_check_foresees_a_refusal_before_there_is_a_ledger(project):
    project.study()
    file = project.path / project.protocol({"screen": screen(), "confirm": stage(0)})
    found = checking.check(Layout.find(project.path), file, None)
    assert found["refusal"]["differences"] == ["study/screen used seed 0"]
    assert not (project.path / ".ledger").exists()


def test_a_failure_cannot_be_moved_out_of_the_last_place(lab):
    stages = {"easy": stage(1), "hard": stage(2, gates=FAILS)}
    lab.freeze(stages)
    lab.work()
    with pytest.raises(Refused, match="easy, hard -> hard, easy"):
        lab.freeze(dict(reversed(stages.items())))
    assert lab.freeze({"first": stage(3)} | stages)["changed"]


def test_dropping_and_adding_again_shows_what_changed_and_keeps_notes(lab):
    lab.freeze({"screen": screen(), "confirm": stage(1, gates=FAILS)})
    lab.ledger.note("study/confirm", "This one decides.")
    lab.freeze({"screen": screen()})
    lab.freeze({"screen": screen(), "confirm": stage(1, gates={"high": "min(cells().score) > 0"})})
    assert "> 100 -> min(cells().score) > 0" in lab.caveats()
    assert [note["text"] for note in lab.ledger.gate("study")["notes"]] == ["This one decides."]


def test_a_running_stage_counts_as_seen(lab):
    lab.freeze({"screen": screen()})
    lab.claim("study/screen")
    lab.freeze({"screen": screen(), "confirm": stage(1)})
    assert "Frozen after results could be seen: screen (0 of 1" in lab.caveats()


def test_superseding_a_blind_stage_does_not_reveal_its_logs(lab):
    lab.project.write("data/test.txt", "the holdout")
    blind = stage(1, blind=True, opens="test")
    lab.freeze({"main": blind | {"params": {"crash": 1}}}, inputs=SEALED)
    lab.work()
    (cell,) = lab.ledger.cells("study")
    lab.freeze({"main": blind}, inputs=SEALED)
    assert lab.ledger.logs(cell["id"])["log"] == ""
    assert "which had opened test" in lab.caveats()
    lab.ledger.export("study", lab.project.outside / "bundle")
    files = [path for path in (lab.project.outside / "bundle").rglob("*") if path.is_file()]
    assert not any(b"score 86420864" in path.read_bytes() for path in files)
    lab.ledger.close("study", "enough")
    assert "86420864" in lab.ledger.logs(cell["id"])["log"]


def test_seeds_picked_by_trying_them_show_in_the_verdict(lab):
    lab.try_({"main": stage(1)}, "scratch", seed=77)
    lab.freeze({"main": stage([1, 2])}, "fresh")
    assert not lab.caveats("fresh")
    assert "1 try ran on its seeds" in lab.freeze({"main": stage([77, 78])})["remarks"][0]
    assert "1 try ran on its seeds" in lab.caveats()


def test_a_try_that_no_substitute_seed_shields_shows_in_the_verdict(lab):
    lab.try_({"main": stage(grid={"rate": [1, 2]})})
    lab.freeze({"main": stage(grid={"rate": [1, 2]})})
    assert "1 try ran one of its own cells" in lab.caveats()
    lab.freeze({"main": stage(5, holdout="cohort B")})
    assert "1 try could read its holdout" in lab.caveats()


@pytest.mark.parametrize("inputs", [{}, {"test": "data/test.txt"}, {"all": "data"}])
def test_editing_the_file_gives_no_try_a_sealed_input(lab, inputs):
    lab.project.write("data/test.txt", "the holdout")
    lab.freeze({"main": stage(1, opens="test")}, inputs=SEALED)
    with pytest.raises(BadInput, match="study/main"):
        lab.try_({"main": stage(1)}, top={"inputs": inputs})


@pytest.mark.parametrize("inputs", [{}, {"all": "data"}])
def test_another_protocol_does_not_get_a_sealed_input_unawares(lab, inputs):
    lab.project.write("data/test.txt", "the holdout")
    lab.freeze({"main": stage(1, opens="test")}, inputs=SEALED)
    with pytest.raises(BadInput, match="study/main"):
        lab.freeze({"main": screen()}, "other", inputs=inputs)
    assert lab.freeze({"main": screen()}, "other", inputs=SEALED)["changed"]


def test_a_follow_up_names_its_siblings(lab):
    lab.freeze({"main": stage(1)})
    lab.freeze({"main": stage(2, run="other:main")}, "b", follows="study")
    lab.ledger.close("b", "it looked bad")
    lab.freeze({"main": stage(3)}, "c", follows="study")
    assert "b/main (abandoned)" in lab.caveats("c")


def test_a_stage_that_takes_a_confirmations_seeds_later_shows_in_its_verdict(lab):
    lab.freeze({"confirm": stage([1, 2], blind=True)})
    lab.freeze({"confirm": stage([1, 2], blind=True), "peek": screen(2, run="copy:main")})
    lab.claim("study/peek")
    assert "since its freeze, by study/peek" in lab.caveats("study/confirm")


def test_a_script_with_other_options_is_the_same_runner(lab):
    lab.freeze({"main": stage(1, command="python train.py --seed {seed}")})
    lab.claim("study/main")
    lab.freeze({"main": stage(1, command="python -u ./train.py --seed {seed} --fast")}, "again")
    assert "Shares its runner and seeds with study/main" in lab.caveats("again")


def test_a_group_that_a_selection_lacks_blocks_the_stage(lab):
    only_a = {"value": "cells(arm='a').rate", "order": "-cells(arm='a').score", "per": "arm"}
    first = screen(grid={"arm": ["a", "b"], "rate": [1, 2]}, select={"rate": only_a})
    second = stage(1, grid={"arm": ["a", "b"]}, params={"rate": {"selected": "screen.rate"}})
    lab.freeze({"screen": first, "confirm": second})
    lab.work()
    assert lab.ledger.gate("study")["reason"] == "screen.rate: nothing selected"


def test_a_verdict_tells_of_its_screens_caveats_and_of_cells_made_equal(lab):
    best = {"rate": {"value": "cells().rate", "order": "-cells().score"}}
    grid = [{"rate": 1}, {"rate": 2, "crash": 1}]
    first = screen(grid=grid, select=best, max_failed=1)
    second = stage([1, 2], grid={"rate": [1, {"selected": "screen.rate"}]}, gates=FAILS)
    lab.freeze({"screen": first, "confirm": second})
    lab.work()
    assert lab.ledger.gate("study")["verdict"] == "fail"
    assert "study/screen, which has caveats of its own" in lab.caveats()
    assert "made 2 cells equal to another" in lab.caveats()


def test_a_stuck_stage_is_shown_in_full_and_gets_a_way_on_that_moves_it(lab, capsys):
    first = screen(grid={"crash": [0, 1]})
    lab.freeze({"screen": first, "confirm": stage(1, after="screen")})
    lab.work()
    show_verdict(lab.ledger.gate("study/screen"), briefly=True)
    assert "crash=1 seed=0 (failed)" in capsys.readouterr().out
    with pytest.raises(Refused, match=r"ledger retry study/screen .* && ledger worker study"):
        lab.freeze({"screen": first | {"retries": 5}})


def test_a_new_reason_for_reuse_replaces_the_old_one(lab):
    lab.freeze({"screen": screen([0, 1]), "confirm": stage(0)}, reuse="REASON")
    lab.freeze({"screen": screen([0, 1]), "confirm": stage([0, 1])}, reuse="There are no others.")
    assert "Reuse (There are no others.)" in lab.caveats()


def test_a_renamed_file_is_found_again(lab):
    lab.freeze({"main": stage(1)})
    lab.claim("study/main")
    file = (lab.project.path / "study.yaml").rename(lab.project.path / "renamed.yaml")
    freezing.freeze(lab.registry, drafting.read(lab.registry, file, None, probe=False))
    assert lab.ledger.drift("study") == [] and not lab.caveats()


def test_a_try_takes_no_seed_that_a_script_would_read_as_a_planned_one(lab):
    with pytest.raises(BadInput, match="whole number"):
        lab.try_({"main": stage(11)}, seed="011")


def test_freezing_from_outside_a_project_does_not_start_a_second_ledger(lab):
    project = lab.project
    said = project.ledger("freeze", project.path / "study.yaml", cwd=project.outside, code=2).stderr
    assert "--ledger ../project" in said and not (project.outside / ".ledger").exists()


def test_a_reader_that_leaves_early_is_neither_a_bug_nor_a_failed_gate(lab):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*LEDGER, "history", "--ledger", lab.project.path]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
