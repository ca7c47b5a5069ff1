"""Equilibrium propagation on Fashion-MNIST, with disturbed states or updates.

An independent implementation of the convolutional Hopfield networks of
rain-neuromorphics/energy-based-learning. A protocol runs `ledger.runners.equilibrium:train`.
"""

from ledger.runners.equilibrium.training import train
from ledger.runners.nets import gpu

__all__ = ["train"]

gpu.preload()
