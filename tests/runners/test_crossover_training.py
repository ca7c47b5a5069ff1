"""The training cell on narrow networks: steps, replay, resumption, divergence and the test."""

import math

import pytest
import torch
from support.cifar_files import examples, write_batch, write_classes, write_training_batches
from support.tape import capture_on_tape

from ledger.cell import Cell
from ledger.runners.crossover import rules, train, trainer, training
from ledger.runners.crossover.network import ARCHITECTURES
from ledger.runners.crossover.rule import Lesson
from ledger.runners.crossover.settings import Settings

METHODS = list(rules.bundled())
SMALL = {"network": "miniCNN", "width": 1 / 16, "rate": 0.01, "epochs": 2, "seed": 5}
SIZES = {"batch_size": 4, "train_size": 13, "validation_size": 6, "probe_size": 4}
SHORT = {
    "sdil": {"calibration_size": 8},
    "ep": {"free_steps": 4, "nudged_steps": 2, "init_gain": 0.5},
    "dp": {"passes": 5},
}
CPU = torch.device("cpu")


class Interrupted(Exception):
    pass


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cifar")
    return {
        "cifar10": write_training_batches(folder / "train", examples(200)),
        "cifar10_test": write_batch(folder / "test_batch", examples(30, seed=1)),
    }


@pytest.fixture
def cell(inputs, tmp_path_factory):
    def make(method, *, previous=None, on_report=None, **params):
        params = {"method": method} | SMALL | SIZES | SHORT.get(method, {}) | params
        folder = tmp_path_factory.mktemp("attempt")
        return Cell(params, dir=folder, inputs=inputs, previous=previous, on_report=on_report)

    return make


def results(record):
    return {k: v for k, v in record.items() if not k.endswith(("_seconds", "_bytes"))}


def stop_after(epoch):
    def on_report(step, _):
        if step >= epoch:
            raise Interrupted

    return on_report


@pytest.mark.parametrize("network", ARCHITECTURES)
@pytest.mark.parametrize("method", METHODS)
def test_all_27_cells_take_real_steps(method, network):
    params = {"method": method, "network": network, "batch_size": 2, "weight_decay": 0}
    rule = training.make_rule(SMALL | params | {"width": 1 / 32}, CPU)
    data = trainer.Split.on_device(examples(64), CPU)
    rule.calibrate(data.images, data.targets)
    before = [tensor.clone() for tensor in rule.network.parameters]
    two_steps = trainer.Split(data.padded[:4], data.targets[:4])
    assert math.isfinite(trainer.Trainer(rule, two_steps, rule.phases() - 1).run_epoch(0))
    assert all(tensor.isfinite().all() for tensor in rule.learned())
    moved = [not torch.equal(*pair) for pair in zip(before, rule.network.parameters, strict=True)]
    if method == "ff":
        assert not any(moved[:-2])
    assert all(moved[-2:] if method in ("ff", "ep") else moved)


@pytest.mark.parametrize("method", METHODS)
def test_a_replayed_step_and_a_resumed_run_change_nothing(method, cell, monkeypatch):
    params = {"schedule": "cosine", "warmup_epochs": 1, "final_epoch": 2, "evaluate_test": True}
    whole = train(cell(method, **params))
    assert whole["completed_epochs"] == (6 if method == "ff" else 2)

    first = cell(method, **params, on_report=stop_after(whole["completed_epochs"] // 2))
    second = cell(method, **params, previous=first.dir, on_report=stop_after(0))
    for attempt in (first, second):
        with pytest.raises(Interrupted):
            train(attempt)
    steps = []
    last = cell(method, **params, previous=second.dir, on_report=lambda step, _: steps.append(step))
    assert results(train(last)) == results(whole)
    assert steps[0] == whole["completed_epochs"] // 2
    assert not list(last.dir.iterdir())

    monkeypatch.setattr(trainer, "capture", capture_on_tape)
    assert results(train(cell(method, **params))) == results(whole)


@pytest.mark.parametrize("method", ["bp", "fa", "dfa", "kp", "sdil", "dp", "pepita"])
def test_it_learns_an_easy_task(method, cell):
    sizes = {"batch_size": 16, "train_size": 160, "validation_size": 40}
    assert train(cell(method, **sizes, width=1 / 8, epochs=4, rate=0.003))["best_accuracy"] >= 50


def test_the_record(cell):
    reports = []
    record = train(cell("sdil", on_report=lambda _, metrics: reports.append(metrics)))
    seen = 2 * 12 + 8  # the thirteenth image fills no batch; calibration is charged once
    assert record["presentations"] == record["instruction_free_observations"] == seen
    assert record["train_sha256"] == examples(200)[:13].sha256()
    assert record["validation_sha256"] == examples(200)[-6:].sha256()
    assert record["best_accuracy"] == max(report["final_accuracy"] for report in reports)
    assert record["test_accuracy"] is record["first_nonfinite_epoch"] is None
    assert min(record["train_seconds"], record["validation_seconds"]) > 0
    assert record["peak_memory_bytes"] > 1e7
    assert max(record["reciprocal_error"] + record["post_projection_ratio"]) < 1e-4
    assert reports[-1].items() <= record.items()
    assert train(cell("bp"))["alignment"] == pytest.approx([1, 1])
    assert train(cell("ff", epochs=1))["alignment"] is None


def test_a_diverged_run_keeps_its_finite_epochs(cell):
    class Exploding(rules.bundled()["bp"]):
        taught = 0

        def teach(self, batch):
            lesson = super().teach(batch)
            self.taught += 1
            scale = math.inf if self.taught > 6 else 1
            return Lesson(lesson.loss, [gradient * scale for gradient in lesson.gradients])

    record = train(cell("mine", epochs=5, evaluate_test=True), {"mine": Exploding})
    one_epoch = train(cell("bp", epochs=1, evaluate_test=True))
    assert (record["completed_epochs"], record["first_nonfinite_epoch"]) == (1, 2)
    assert math.isnan(record["final_loss"])
    for name in ("best_accuracy", "final_accuracy", "test_loss"):
        assert record[name] == one_epoch[name]
    at_once = train(cell("bp", rate=1e30, evaluate_test=True))
    assert at_once["first_nonfinite_epoch"] == 1
    assert at_once["best_accuracy"] is at_once["test_accuracy"] is None


@pytest.mark.parametrize(("method", "epochs"), [("bp", 3), ("ff", 1)])
def test_the_test_is_evaluated_once_from_the_first_best_epoch(method, epochs, cell, monkeypatch):
    accuracies, tested, losses, evaluate = iter([10, 30, 30]), [], [], training.evaluate

    def scripted(rule, data):
        accuracy, loss = evaluate(rule, data)
        if len(data) == 30:
            tested.append(evaluate(rule, validation)[1])
            return accuracy, loss
        losses.append(loss)
        return next(accuracies), loss

    validation = trainer.Split.on_device(examples(200)[-6:], CPU)
    monkeypatch.setattr(training, "evaluate", scripted)
    assert train(cell(method, epochs=epochs, evaluate_test=True))["selection_epoch"] == 2
    assert tested == [losses[1]] != [losses[2]]


def test_training_images_are_refused_as_the_test(cell, tmp_path):
    mistaken = cell("bp", evaluate_test=True)
    mistaken.inputs = dict.fromkeys(mistaken.inputs, write_classes(tmp_path, examples(20)))
    with pytest.raises(ValueError, match="holds the training images"):
        train(mistaken)


def test_the_schedules():
    base = SMALL | {"method": "bp", "rate": 0.025}
    cosine, drops = (Settings.parse(base | {"schedule": name}) for name in ("cosine", "drops"))
    rates = [cosine.rate_at(epochs) for epochs in (0, 5, 10, 65, 120, 129.9)]
    assert rates == pytest.approx([0.001, 0.013, 0.025, 0.012501, 2e-6, 2e-6])
    rates = [drops.rate_at(epochs) for epochs in (59.99, 60, 89.99, 90)]
    assert rates == pytest.approx([0.025, 0.0025, 0.0025, 0.00025])


@pytest.mark.parametrize(
    ("method", "params", "message"),
    [
        ("hebb", {}, "Use one of: bp, dfa, dp"),
        ("bp", {"passes": 16}, "unknown parameter 'passes'"),
        ("bp", {"epoch": 3}, "did you mean 'epochs'"),
        ("bp", {"rate": "0.1"}, "parameter 'rate' is '0.1'"),
        ("bp", {"network": "vgg16"}, "'VGG16'"),
        ("bp", {"schedule": "cosine", "final_epoch": 10}, "later than warmup_epochs"),
        ("bp", {"batch_size": 14}, "13 training images fill no batch"),
        ("sdil", {"calibration_size": 64}, "calibrates on 64 images"),
    ],
)
def test_bad_parameters(method, params, message, cell):
    with pytest.raises(ValueError, match=message):
        train(cell(method, **params))
