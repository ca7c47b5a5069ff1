"""The layer-state protocol has its design, and each of its nine gates can pass and fail."""

import math
from importlib.resources import files

import pytest

from ledger import Cell, gates
from ledger.protocol import planned
from ledger.protocol.cells import expand
from ledger.protocol.load import load
from ledger.runners.datasets import fashion_mnist
from ledger.runners.equilibrium.settings import Settings
from ledger.runners.equilibrium.training import AUTHOR_REVISION

TRAIN = "d3d89837aee06807b07d1f8eec110a21796a0f60ad914fca7f5ceba2e5d78ae0"
VALIDATION = "dc8dfdcb2cb0775cf952c8a438c5421ff4bad5efc745fef38e50f994a68553fb"
ACCURACY = {"clean": 80, "raw": 20, "noise": 79, "constant": 60, "innovation": 79, "oracle": 80}
DIVERGED = {"state": "nonfinite", "accuracy": math.nan, "residual_ratio": math.nan}


@pytest.fixture(scope="module")
def stages():
    return load(files("ledger.protocols") / "layer-state.yaml").protocol.stages


def failed_clauses(stage, changes):
    """Judge made-up passing records after `changes`: by condition, values or lists by seed."""
    rows = []
    for number, params in enumerate(expand(stage)):
        condition, seed = params["condition"], number % 5
        values = {
            "state": "ok",
            "revision": "one",
            "accuracy": ACCURACY[condition],
            "finite_epochs": 3,
            "residual_ratio": 0.001 if condition == "innovation" else 0.01,
            "neutral_observations": 128 if condition in ("constant", "innovation") else 0,
            "train_seconds": 20.0,
            "author_revision": AUTHOR_REVISION,
            "train_sha256": TRAIN,
            "validation_sha256": VALIDATION,
            "autodiff_used_for_learning": False,
        }
        for name, value in changes.get(condition, {}).items():
            values[name] = value[seed] if isinstance(value, list) else value
        state, revision = values.pop("state"), values.pop("revision")
        rows.append(gates.Row(params, str(number), state, values, revision=revision))
    judged = gates.judge(planned.rules(stage), {stage.name: planned.table(stage, rows)})
    assert len(judged["gates"]) == 9
    return [int(gate["name"][0]) for gate in judged["gates"] if not gate["passed"]]


def accuracies(**by_condition):
    return {condition: {"accuracy": value} for condition, value in by_condition.items()}


def last(usual, odd):
    return [usual] * 4 + [odd]


@pytest.mark.parametrize(
    ("changes", "failed"),
    [
        ({}, []),
        ({"noise": {"finite_epochs": last(3, 2)}}, [1]),
        ({"constant": DIVERGED}, [1, 4, 6]),
        (accuracies(clean=70, noise=70, innovation=70, oracle=70), []),
        (accuracies(clean=69.95, noise=70, innovation=70, oracle=70), [2]),
        (accuracies(raw=last(20, 70)), []),
        (accuracies(raw=last(20, 70.05)), [3]),
        ({"raw": DIVERGED}, []),
        ({"raw": {"state": last("ok", "nonfinite"), "accuracy": last(20, math.nan)}}, []),
        ({"raw": {"state": last("ok", "timeout"), "accuracy": last(20, None)}}, [3, 4]),
        (accuracies(raw=69, constant=74), []),
        (accuracies(raw=69.05), [4]),
        (accuracies(constant=74.05), [4]),
        (accuracies(constant=last(20, 79)), [4]),
        (accuracies(constant=[78, 78, 78, 60, 60]), [4]),
        (accuracies(innovation=77.05), []),
        (accuracies(innovation=77, oracle=77), [5]),
        (accuracies(oracle=82), [5]),
        (accuracies(noise=[83, 77, 83, 77, 83]), [5]),
        (accuracies(noise=last(80, 75)), [5]),
        ({"innovation": {"residual_ratio": last(0.001, 0.01)}}, [6]),
        ({"constant": {"neutral_observations": last(128, 127)}}, [7]),
        ({"innovation": {"neutral_observations": 256}}, [7]),
        ({"innovation": {"train_seconds": 23.0}}, []),
        ({"innovation": {"train_seconds": 23.01}}, [8]),
        ({"raw": {"revision": last("one", "two")}}, [9]),
        ({"raw": {"author_revision": "0" * 40}}, [9]),
        ({"raw": {"train_sha256": VALIDATION}}, [9]),
        ({"raw": {"validation_sha256": TRAIN}}, [9]),
        ({"raw": {"autodiff_used_for_learning": last(False, True)}}, [9]),
    ],
)
def test_each_clause_fails_for_its_own_cause(stages, changes, failed):
    assert failed_clauses(stages["confirm"], changes) == failed


def test_the_confirmation_is_paired_and_owes_nothing_to_the_screen(stages):
    screen, confirm = ([Settings.parse(cell) for cell in expand(s)] for s in stages.values())
    assert len({(cell.condition, cell.seed) for cell in confirm}) == len(confirm) == 30
    assert {cell.seed for cell in confirm} == set(range(1989, 1994))
    assert {(cell.ratio, cell.data_seed) for cell in confirm} == {(0.01, 6100)}
    assert list(stages["confirm"].together) == ["seed"]
    assert not stages["confirm"].after
    assert {(cell.seed, cell.data_seed) for cell in screen} == {(21, 6200)}


@pytest.mark.skipif(not fashion_mnist.DEBIAN_FOLDER.is_dir(), reason="no dataset-fashion-mnist")
def test_the_gated_hashes_are_those_of_the_split():
    parts = fashion_mnist.split(fashion_mnist.load(Cell({}), "train"), 10_000, 2_000, 6100)
    assert [part.sha256() for part in parts] == [TRAIN, VALIDATION]
