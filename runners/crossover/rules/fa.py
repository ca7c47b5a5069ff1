"""Feedback alignment: errors go down through fixed random weights."""

from __future__ import annotations

import torch
from torch import Tensor

from ledger.runners.crossover.network import Network, Pass, draw_weight
from ledger.runners.crossover.rules.bp import Backpropagation
from ledger.runners.crossover.settings import Settings
from ledger.runners.nets.batches import stream


class FeedbackAlignment(Backpropagation):
    def __init__(self, network: Network, settings: Settings) -> None:
        super().__init__(network, settings)
        generator = stream(settings.feedback_seed, "feedback")
        self.feedback = {
            index: torch.empty_like(layer.weight).copy_(
                draw_weight(layer.weight.shape, generator) * settings.init_gain
            )
            for index, layer in enumerate(network.layers[1:], 1)
        }

    def send_down(self, index: int, signal: Tensor, free: Pass) -> Tensor:
        layer = self.network.layers[index]
        return layer.transpose(signal, free.winners[index], self.feedback[index])


RULE = FeedbackAlignment
