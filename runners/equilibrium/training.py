"""One cell: train for some epochs, evaluate after each, and say what happened."""

from __future__ import annotations

import math
import time
from typing import Any

import torch

from ledger.cell import Cell
from ledger.runners.equilibrium.data import Data
from ledger.runners.equilibrium.learner import Learner
from ledger.runners.equilibrium.settings import Settings
from ledger.runners.nets import checkpoint
from ledger.runners.nets.device import Stopwatch, set_precision
from ledger.runners.nets.gpu import can_fuse

# The revision of rain-neuromorphics/energy-based-learning whose gradients the tests hold us to.
AUTHOR_REVISION = "6b253fd8a5d267535f58ab79992256ef10031ceb"

SCORES = ("accuracy", "loss", "train_accuracy", "train_loss", "residual_ratio")
CHECKPOINT_SECONDS = 60
# Looking for divergence makes the host wait for a GPU, so it is not done at every step.
STEPS_BETWEEN_CHECKS = 16


def train(cell: Cell) -> dict[str, Any]:
    """Train the network that `cell.params` describes. A run that diverges scores NaN."""
    settings = Settings.parse(cell.params)
    device = torch.device(cell.device)
    set_precision(device, tf32_convolutions=settings.tf32, tf32_products=False)
    with torch.no_grad():
        return _Run(cell, settings, device).finish()


class _Run:
    def __init__(self, cell: Cell, settings: Settings, device: torch.device) -> None:
        self.cell = cell
        self.settings = settings
        self.watches = {
            name: Stopwatch(device)
            for name in ("setup_seconds", "warm_up_seconds", "train_seconds", "evaluation_seconds")
        }
        self.curve: list[dict[str, float]] = []
        with self.watches["setup_seconds"]:
            self.data = Data(cell, settings, device)
            self.learner = Learner(settings, device)
            self._resume()
        with self.watches["warm_up_seconds"]:
            self.learner.prepare(*self.data.batch_sizes())

    def finish(self) -> dict[str, Any]:
        resumed_after = len(self.curve)
        saved_at = time.monotonic()
        for epoch in range(resumed_after, self.settings.epochs):
            scores = self._run_epoch(epoch)
            if scores is None:
                self.cell.report(epoch + 1, **dict.fromkeys(SCORES, math.nan))
                break
            self.curve.append(scores)
            if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                self._save()
                saved_at = time.monotonic()
            self.cell.report(epoch + 1, **scores)
        checkpoint.discard(self.cell)

        finished = len(self.curve) == self.settings.epochs
        return {
            **(self.curve[-1] if finished else dict.fromkeys(SCORES, math.nan)),
            "finite_epochs": len(self.curve),
            "accuracy_by_epoch": [scores["accuracy"] for scores in self.curve],
            "resumed_after_epoch": resumed_after,
            "neutral_observations": int(self.learner.rule.neutral_observations),
            **{name: watch.seconds for name, watch in self.watches.items()},
            **self.data.hashes,
            "autodiff_used_for_learning": torch.is_grad_enabled()
            or any(tensor.requires_grad for tensor in self.learner.learned),
            "implementation": "independent",
            "author_revision": AUTHOR_REVISION,
            "threads": torch.get_num_threads(),
            "compiled": self.learner.network.compiled,
            "triton": can_fuse(self.learner.device),
            "settings": self.settings.model_dump(),
        }

    def _run_epoch(self, epoch: int) -> dict[str, float] | None:
        """Its scores, or None if the run diverged."""
        learner = self.learner
        with self.watches["train_seconds"]:
            learner.begin_epoch(epoch)
            for step, batch in enumerate(self.data.training_batches(epoch), start=1):
                learner.train(*batch)
                if step % STEPS_BETWEEN_CHECKS == 0 and not learner.is_finite():
                    break
        if not learner.is_finite():
            return None
        training = learner.take_scores(self.settings.train_size)
        with self.watches["evaluation_seconds"]:
            for batch in self.data.validation_batches():
                learner.evaluate(*batch)
        validation = learner.take_scores(self.settings.validation_size)
        values = (*validation, *training, learner.rule.residual_ratio())
        return dict(zip(SCORES, values, strict=True)) if math.isfinite(validation[1]) else None

    def _save(self) -> None:
        seconds = {name: watch.seconds for name, watch in self.watches.items()}
        checkpoint.save(
            self.cell, {"learned": self.learner.learned, "curve": self.curve, "seconds": seconds}
        )

    def _resume(self) -> None:
        saved = checkpoint.resume(self.cell)
        if saved is None:
            return
        for tensor, value in zip(self.learner.learned, saved["learned"], strict=True):
            tensor.copy_(value)
        for name, seconds in saved["seconds"].items():
            self.watches[name].seconds = seconds
        self.curve = saved["curve"]
        # A gate's `last_finite` must find the earlier epochs even if the very next one diverges.
        for epoch, scores in enumerate(self.curve, start=1):
            self.cell.report(epoch, **scores)
