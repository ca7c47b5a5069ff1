"""The update-offset protocol's selectors and gates, and a narrow copy of it run to its verdict."""

import math
import re
import struct
from importlib.resources import files

import pytest

from ledger import gates
from ledger.protocol import planned
from ledger.protocol.cells import expand
from ledger.protocol.load import load
from ledger.runners.datasets import fashion_mnist

BUNDLED = files("ledger.protocols")
NAN = math.nan


@pytest.fixture(scope="module")
def stages():
    return load(BUNDLED / "update-offset.yaml").protocol.stages


def tables(stage, metrics_of):
    rows = []
    for number, params in enumerate(expand(stage)):
        metrics = metrics_of(params)
        state = "nonfinite" if math.isnan(metrics["accuracy"]) else "ok"
        rows.append(gates.Row(params, str(number), state, metrics, revision="one"))
    return {stage.name: planned.table(stage, rows)}


def selected_ratio(stage, raw_by_ratio):
    """The other arms score what the earlier study printed for them."""

    def metrics_of(params):
        if params["estimator"] != "positive":
            return {"accuracy": {"random_sign": 50.9, "centered": 53.45}[params["estimator"]]}
        return {
            "accuracy": raw_by_ratio[params["ratio"]] if params["condition"] == "raw" else 57.55
        }

    selection = gates.select(planned.rules(stage), tables(stage, metrics_of))["ratio"]
    return gates.chosen_for(selection, {})


def test_s0_selects_nothing_from_the_printed_values(stages):
    with pytest.raises(LookupError):
        selected_ratio(stages["s0"], {0.003: 60.0, 0.01: 61.8, 0.03: 60.0, 0.1: 61.8})
    assert selected_ratio(stages["s0"], {0.003: 60.0, 0.01: 61.8, 0.03: 60.0, 0.1: 40}) == 0.1


@pytest.mark.parametrize(
    ("accuracies", "ratio"),
    [
        ([57.55, 19.65, 10.0, NAN], 1),  # only 19.65 is printed; 0.3 is taken as harmless
        ([47.55, 19.65, 10.0, NAN], 0.3),
        ([47.6, NAN, 10.0, 10.0], 3),
        ([57.55, 57.55, NAN, NAN], 10),
    ],
)
def test_s0b_selects_the_smallest_finite_harmful_ratio(stages, accuracies, ratio):
    by_ratio = dict(zip([0.3, 1, 3, 10], accuracies, strict=True))
    assert selected_ratio(stages["s0b"], by_ratio) == ratio


def accuracies(**by_condition):
    return {condition: {"accuracy": value} for condition, value in by_condition.items()}


@pytest.mark.parametrize(
    ("changes", "failed"),
    [
        ({}, []),
        (accuracies(oracle=NAN), ["finite", "oracle_equals_clean"]),
        (accuracies(clean=84.99, oracle=84.99), ["clean_learns"]),
        (accuracies(raw=80.5, constant=91, innovation=91), ["centering_is_not_enough"]),
        (accuracies(raw=80, constant=89.5), ["correction_helps"]),
        (accuracies(innovation=89), ["correction_restores"]),
        ({"constant": {"neutral_observations": 2}}, ["one_probe_suffices"]),
        ({"innovation": {"residual_ratio": 1e-3}}, ["one_probe_suffices"]),
        (accuracies(oracle=90.01), ["oracle_equals_clean"]),
        ({"raw": {"validation_sha256": "other"}}, ["provenance"]),
    ],
)
def test_the_confirmation_is_judged_on_centered_arms_alone(stages, changes, failed):
    def metrics_of(params):
        centered = params["estimator"] == "centered"
        return {
            "accuracy": 90 if centered and params["condition"] != "raw" else NAN,
            "neutral_observations": 1,
            "residual_ratio": 1e-8,
            "train_sha256": "train",
            "validation_sha256": "test",
            "autodiff_used_for_learning": False,
        } | (changes.get(params["condition"], {}) if centered else {})

    stage = stages["confirm"]
    judged = gates.judge(planned.rules(stage), tables(stage, metrics_of))
    assert [gate["name"] for gate in judged["gates"] if not gate["passed"]] == failed


def write_small_data_set(folder):
    """A few real images, so that no cell spends its time unpacking 60,000."""
    examples = fashion_mnist.read(fashion_mnist.DEBIAN_FOLDER, "test")
    folder.mkdir()
    for prefix, part in [("train", examples[:40]), ("t10k", examples[40:60])]:
        for name, array in [("images-idx3", part.images[..., 0]), ("labels-idx1", part.labels)]:
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (folder / f"{prefix}-{name}-ubyte").write_bytes(header + array.tobytes())


@pytest.mark.skipif(not fashion_mnist.DEBIAN_FOLDER.is_dir(), reason="no dataset-fashion-mnist")
def test_a_narrow_copy_runs_through_every_stage(project):
    project.ledger("init", "--from", "update-offset")
    write_small_data_set(project.path / "data")
    text = (project.path / "update-offset.yaml").read_text()
    for pattern, narrow in [
        (r"# inputs:\n.*", "inputs: {fashion_mnist: data}"),
        (r"\[128, 256, 512, 512\]", "[4, 4, 4, 4]"),
        (r"_iterations: \d+", "_iterations: 3"),
        (r"\bepochs: 100?", "epochs: 2"),
        (r"(train|validation)_size: \d+", r"\1_size: 20"),
        (r"batch_size: \d+", "batch_size: 10"),
        (r"seed: \[2101.*?\]", "seed: [1, 2]"),
        (r"    metrics:\n", "    reuse_process: true\n    metrics:\n"),
    ]:
        text, count = re.subn(pattern, narrow, text)
        assert count, pattern
    project.write("update-offset.yaml", text)

    project.ledger("freeze", "update-offset.yaml")
    project.ledger("worker", env={"OMP_NUM_THREADS": "1"})

    sizes = {"s0": 8, "s0b": 7, "s0b-wave2": 8, "c0": 8, "confirm": 30}
    cells = {stage: project.api.cells(f"update-offset/{stage}") for stage in sizes}
    assert {stage: len(found) for stage, found in cells.items()} == sizes
    assert {cell["state"] for found in cells.values() for cell in found} <= {"ok", "nonfinite"}
    later = cells["s0b-wave2"] + cells["c0"] + cells["confirm"]
    (ratio,) = {cell["params"]["ratio"] for cell in later}
    assert ratio in (0.3, 1, 3, 10)

    verdict = project.json("gate", "update-offset", code=1)
    passed = {gate["name"]: gate["passed"] for gate in verdict["gates"]}
    assert verdict["outcome"] == "closed"
    assert not passed["clean_learns"]
    assert all(
        passed[name]
        for name in ("finite", "one_probe_suffices", "oracle_equals_clean", "provenance")
    )
