"""Direct feedback alignment: the output error reaches each layer through its own random map."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ledger.runners.crossover.network import Network, Pass, output_error, where_active
from ledger.runners.crossover.rule import Work
from ledger.runners.crossover.rules.bp import Backpropagation
from ledger.runners.crossover.settings import Settings
from ledger.runners.datasets.cifar10 import CLASSES
from ledger.runners.nets.batches import stream
from ledger.runners.nets.layers import unflatten


class DirectFeedbackAlignment(Backpropagation):
    def __init__(self, network: Network, settings: Settings) -> None:
        super().__init__(network, settings)
        generator = stream(settings.feedback_seed, "direct feedback")
        sizes = [math.prod(layer.output_shape) for layer in network.layers[:-1]]
        # This variance keeps the error's expected length, however large the layer is.
        self.maps = [
            network.place(torch.randn(CLASSES, size, generator=generator) / math.sqrt(size))
            for size in sizes
        ]

    def sweep(self, free: Pass, targets: Tensor) -> list[Tensor]:
        error = output_error(free.states[-1], targets)
        hidden = [
            where_active(unflatten(error @ direct, state.shape[1:]), state)
            for direct, state in zip(self.maps, free.states[1:-1], strict=True)
        ]
        return [*hidden, error]

    def work(self) -> Work:
        macs = self.network.macs
        direct_macs = sum(direct.numel() for direct in self.maps)
        return Work(affine_macs=macs + direct_macs, correlation_macs=macs)


RULE = DirectFeedbackAlignment
