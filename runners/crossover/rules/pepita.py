"""PEPITA (Dellaferrera and Kreiman 2022): show the image again with its error added to it."""

from __future__ import annotations

import math

import torch
from pydantic import PositiveFloat
from torch import Tensor

from ledger.runners.crossover.network import IMAGE_SHAPE, Network, cross_entropy, output_error
from ledger.runners.crossover.rule import Batch, Lesson, Rule, Work
from ledger.runners.crossover.settings import Settings
from ledger.runners.datasets.cifar10 import CLASSES
from ledger.runners.nets.batches import stream
from ledger.runners.nets.layers import Conv, unflatten


class PepitaSettings(Settings):
    projection_scale: PositiveFloat = 0.05


class Pepita(Rule):
    settings_type = PepitaSettings

    def __init__(self, network: Network, settings: PepitaSettings) -> None:
        super().__init__(network, settings)
        pixels = math.prod(IMAGE_SHAPE)
        limit = settings.projection_scale * math.sqrt(6 / pixels)
        generator = stream(settings.feedback_seed, "input projection")
        self.projection = network.place(
            torch.empty(CLASSES, pixels).uniform_(-limit, limit, generator=generator)
        )

    def present(self, images: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """Each layer's input, each hidden layer's activity before its pool, and the logits."""
        states, unpooled = [images], []
        for layer in self.network.layers[:-1]:
            if isinstance(layer, Conv):
                unpooled.append(layer.convolve(states[-1]).relu_())
                states.append(layer.pool(unpooled[-1])[0])
            else:
                unpooled.append(layer.forward(states[-1])[0].relu_())
                states.append(unpooled[-1])
        return states, unpooled, self.network.layers[-1].forward(states[-1])[0]

    def teach(self, batch: Batch) -> Lesson:
        *hidden, readout = self.network.layers
        states, unpooled, logits = self.present(batch.images)
        echo = unflatten(output_error(logits, batch.targets) @ self.projection, IMAGE_SHAPE)
        second_states, second_unpooled, second_logits = self.present(batch.images + echo)
        gradients: list[Tensor] = []
        for index, layer in enumerate(hidden):
            change = unpooled[index] - second_unpooled[index]
            positions = math.prod(change.shape[2:])
            pair = layer.correlate(change, second_states[index], None)
            gradients += [gradient.div_(positions) for gradient in pair]
        second_error = output_error(second_logits, batch.targets)
        gradients += readout.correlate(second_error, second_states[-1], None)
        signals = list(map(torch.sub, states[1:], second_states[1:]))
        return Lesson(cross_entropy(logits, batch.targets), gradients, signals)

    def work(self) -> Work:
        return Work(
            affine_macs=2 * self.network.macs + self.projection.numel(),
            correlation_macs=self.network.macs,
            presentations=2,
            forwards=2,
            task_loss_queries=2,
        )


RULE = Pepita
