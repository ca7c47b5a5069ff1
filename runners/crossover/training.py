"""The training cell: one loop for every rule, resumable after any epoch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from ledger.cell import Cell
from ledger.runners.crossover import record as records
from ledger.runners.crossover import rules
from ledger.runners.crossover.network import ARCHITECTURES, build
from ledger.runners.crossover.record import Record
from ledger.runners.crossover.rule import Rule
from ledger.runners.crossover.trainer import Split, Trainer, diagnose, evaluate, probe
from ledger.runners.datasets import cifar10
from ledger.runners.nets import checkpoint
from ledger.runners.nets.device import Stopwatch, set_precision
from ledger.runners.nets.gpu import can_fuse


def train(cell: Cell, own_rules: Mapping[str, type[Rule]] | None = None) -> Record:
    """Train `method` on `network`. A runner of your own may pass further methods by name."""
    device = torch.device(cell.device)
    if device.type == "cuda":
        torch.cuda.init()  # type: ignore[no-untyped-call]
        torch.cuda.reset_peak_memory_stats(device)
    run = _Run(cell, make_rule(cell.params, device, own_rules), device)
    run.train()
    run.test()
    checkpoint.discard(cell)
    return run.record | {"settings": run.rule.settings.model_dump()}


def make_rule(
    params: Mapping[str, object],
    device: torch.device,
    own_rules: Mapping[str, type[Rule]] | None = None,
) -> Rule:
    """The rule that `params` describe, on a new network."""
    known = rules.bundled() | dict(own_rules or {})
    method = params.get("method")
    if not isinstance(method, str) or method not in known:
        raise ValueError(f"parameter 'method' is {method!r}. Use one of: {', '.join(known)}.")
    settings = known[method].settings_type.parse(params)
    set_precision(device, tf32_convolutions=settings.tf32, tf32_products=settings.tf32)
    network = build(
        ARCHITECTURES[settings.network],
        settings.seed,
        width=settings.width,
        gain=settings.init_gain,
        device=device,
    )
    return known[method](network, settings)


class _Run:
    def __init__(self, cell: Cell, rule: Rule, device: torch.device) -> None:
        self.cell, self.rule, self.device = cell, rule, device
        self.record: Record = records.blank() | {
            "tf32": rule.settings.tf32 and device.type == "cuda",
            "triton": can_fuse(device),
            "device_name": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        }
        self.best: list[Tensor] = []
        """The parameters that validation chose, kept only for a test."""
        self._load_data()
        with self._timing("train_seconds"):
            for examples, work in rule.calibrate(self.training.images, self.training.targets):
                records.charge(self.record, examples, work, work.total_macs)

    def _load_data(self) -> None:
        settings = self.rule.settings
        # Read first, so that a missing or damaged test set does not surface after days of training.
        test = cifar10.load(self.cell, "test") if settings.evaluate_test else None
        source = cifar10.load(self.cell, "train")
        if test and np.array_equal(test.examples.images, source.examples.images):
            raise ValueError(f"{cifar10.TEST_INPUT_NAME!r} holds the training images. Replace it.")
        training, validation = cifar10.split(
            source.examples, settings.train_size, settings.validation_size
        )
        if len(training) < settings.batch_size:
            raise ValueError(f"{len(training)} training images fill no batch. Lower batch_size.")
        self.training = Split.on_device(training, self.device)
        self.validation = Split.on_device(validation, self.device)
        self.held_out = test.examples if test else None
        self.record.update(
            train_sha256=training.sha256(),
            validation_sha256=validation.sha256(),
            test_sha256=test.examples.sha256() if test else None,
            lossy_images=source.lossy or (test is not None and test.lossy),
        )

    def train(self) -> None:
        epochs, trainer = self.rule.settings.epochs, None
        if saved := checkpoint.resume(self.cell):
            self.record, self.best = saved["record"], saved["best"]
            trainer = self._begin(saved["phase"])
            _restore([*self.rule.learned(), *trainer.optimiser.velocities], saved["tensors"])
            self._report()
        for epoch in range(self.record["completed_epochs"], epochs * self.rule.phases()):
            if trainer is None or trainer.phase != epoch // epochs:
                trainer = self._begin(epoch // epochs)
            if not self._epoch(trainer, epoch):
                records.note_divergence(self.record)
                return
            tensors = [*self.rule.learned(), *trainer.optimiser.velocities]
            state = {"phase": trainer.phase, "tensors": tensors, "best": self.best}
            checkpoint.save(self.cell, {"record": self.record, **state})
            self._report()

    def _begin(self, phase: int) -> Trainer:
        with self._timing("capture_seconds"):
            return Trainer(self.rule, self.training, phase)

    def _epoch(self, trainer: Trainer, epoch: int) -> bool:
        """Returns whether the losses and parameters stayed finite."""
        rule, record = self.rule, self.record
        with self._timing("train_seconds"):
            train_loss = trainer.run_epoch(epoch)
        examples = trainer.steps * rule.settings.batch_size
        records.charge(record, examples, rule.work(), rule.executed_macs())
        with self._timing("validation_seconds"):
            accuracy, loss = evaluate(rule, self.validation)
        record["validation_macs"] += len(self.validation) * rule.evaluation_macs()
        records.note_memory(record, self.device)
        finite = all(tensor.isfinite().all() for tensor in rule.learned())
        if not (finite and math.isfinite(train_loss + loss)):
            return False
        if records.note_epoch(record, accuracy, train_loss, loss) and self.held_out is not None:
            self.best = [tensor.to("cpu", copy=True) for tensor in rule.learned()]
        record.update(diagnose(rule, probe(rule, self.training, rule.settings.probe_size)))
        return True

    def test(self) -> None:
        """Once, from the epoch that validation chose. A run with no finite epoch has none."""
        if self.held_out is None or not self.best:
            return
        self.rule.begin((self.record["selection_epoch"] - 1) // self.rule.settings.epochs)
        _restore(self.rule.learned(), self.best)
        accuracy, loss = evaluate(self.rule, Split.on_device(self.held_out, self.device))
        self.record.update(test_accuracy=accuracy, test_loss=loss)

    def _report(self) -> None:
        """Everything, since a capped cell is known only by what it reported."""
        known = {name: value for name, value in self.record.items() if value is not None}
        self.cell.report(self.record["completed_epochs"], **known)

    @contextmanager
    def _timing(self, field: str) -> Iterator[None]:
        watch = Stopwatch(self.device)
        with watch:
            yield
        self.record[field] += watch.seconds


def _restore(tensors: Sequence[Tensor], saved: Sequence[Tensor]) -> None:
    for tensor, value in zip(tensors, saved, strict=True):
        tensor.copy_(value)
