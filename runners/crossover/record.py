"""The fields of a training cell's record, and how each epoch adds to them."""

from __future__ import annotations

import math
import resource
import sys
from dataclasses import asdict, fields
from typing import Any

import torch

from ledger.runners.crossover.rule import Work

Record = dict[str, Any]

_COUNTS = (
    *(field.name for field in fields(Work)),
    *("total_macs", "executed_macs", "validation_macs", "completed_epochs", "peak_memory_bytes"),
)
_TIMES = ("train_seconds", "validation_seconds", "capture_seconds")
# Null where a rule has no such thing, so that one list of metrics serves a whole panel.
_OPTIONAL = (
    *("best_accuracy", "final_accuracy", "selection_epoch", "first_nonfinite_epoch"),
    *("train_loss", "final_loss", "test_accuracy", "test_loss", "test_sha256"),
    *("alignment", "feedback_cosine", "reciprocal_error", "realised_traffic_ratio"),
    *("slow_residual_ratio", "pre_projection_ratio", "post_projection_ratio", "soma_slope"),
)


def blank() -> Record:
    return dict.fromkeys(_OPTIONAL) | dict.fromkeys(_COUNTS, 0) | dict.fromkeys(_TIMES, 0.0)


def charge(record: Record, examples: int, work: Work, executed_macs: int) -> None:
    counts = asdict(work) | {"total_macs": work.total_macs, "executed_macs": executed_macs}
    for name, count in counts.items():
        record[name] += examples * count


def note_epoch(record: Record, accuracy: float, train_loss: float, validation_loss: float) -> bool:
    """Returns whether this epoch is the best so far."""
    record["completed_epochs"] += 1
    record.update(final_accuracy=accuracy, train_loss=train_loss, final_loss=validation_loss)
    improved = record["best_accuracy"] is None or accuracy > record["best_accuracy"]
    if improved:
        record.update(best_accuracy=accuracy, selection_epoch=record["completed_epochs"])
    return improved


def note_divergence(record: Record) -> None:
    """The losses mark the cell as nonfinite; accuracies stay those of the finite epochs."""
    epoch = record["completed_epochs"] + 1
    record.update(first_nonfinite_epoch=epoch, train_loss=math.nan, final_loss=math.nan)


def note_memory(record: Record, device: torch.device) -> None:
    if device.type == "cuda":
        peak = torch.cuda.max_memory_allocated(device)
    else:
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    record["peak_memory_bytes"] = max(record["peak_memory_bytes"], peak)
