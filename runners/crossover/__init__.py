"""The plain-CNN crossover study: nine learning rules on three CIFAR-10 networks."""

from ledger.runners.crossover.mechanics import check
from ledger.runners.crossover.training import train
from ledger.runners.nets import gpu

__all__ = ["check", "train"]

gpu.preload()
