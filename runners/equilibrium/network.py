"""A convolutional Hopfield network: how its states relax, and the local rule that trains it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, cast

import torch
from torch import Tensor

from ledger.runners.datasets.fashion_mnist import CLASSES
from ledger.runners.equilibrium import spectral
from ledger.runners.equilibrium.settings import Settings
from ledger.runners.nets.batches import stream
from ledger.runners.nets.layers import Conv, Dense, Layer, Winners, fastest, unflatten


@dataclass(frozen=True)
class Geometry:
    side: int
    kernel: int
    padding: int


GEOMETRIES = {"conv28": Geometry(28, 5, 0), "conv32": Geometry(32, 3, 1)}


@dataclass
class Phase:
    """Each layer's state, with the drive and the pool winners that the state below gives it.

    One convolution yields both, and is repeated only when the state below changes. The tensors are
    replaced, never written to, so phases may share them.
    """

    states: list[Tensor]
    drives: list[Tensor]
    winners: list[Winners]

    def map(self, change: Callable[[Tensor], Tensor]) -> Phase:
        return Phase(
            [change(state) for state in self.states],
            [change(drive) for drive in self.drives],
            [None if winners is None else change(winners) for winners in self.winners],
        )


class Network:
    def __init__(self, settings: Settings, device: torch.device) -> None:
        geometry = GEOMETRIES[settings.network]
        generator = stream(settings.seed, "weights")
        dtype = getattr(torch, settings.precision)

        def draw(shape: tuple[int, ...], gain: float, fan_in: int) -> Tensor:
            uniform = torch.rand(shape, generator=generator, dtype=torch.float64) * 2 - 1
            return (uniform * gain / math.sqrt(fan_in)).to(device, dtype)

        self.layers: list[Layer] = []
        self.compiled = False
        self._compiled_size = min(settings.batch_size, spectral.COMPILED_AT_ONCE)
        shape: tuple[int, ...] = (1, geometry.side, geometry.side)
        for channels, gain in zip(settings.channels, settings.gains, strict=False):
            fan_in = shape[0] * geometry.kernel**2
            weight = draw((channels, shape[0], geometry.kernel, geometry.kernel), gain, fan_in)
            bias = draw((channels,), 0.5, fan_in)
            # The first layer runs once a batch, and a 3x3 kernel is too small to gain.
            if self.layers and settings.network == "conv28" and spectral.pays_off(device):
                self.compiled = settings.wants_compiling and spectral.can_compile()
                self.layers.append(spectral.SpectralConv(weight, bias))
            else:
                conv = Conv(weight, bias, side=shape[1], padding=geometry.padding)
                self.layers.append(fastest(conv))
            shape = self.layers[-1].output_shape
        fan_in = math.prod(shape)
        weight = draw((fan_in, CLASSES), settings.gains[-1], fan_in)
        self.layers.append(fastest(Dense(weight, draw((CLASSES,), 0.5, fan_in), input_shape=shape)))
        self.parameters = [tensor for layer in self.layers for tensor in (layer.weight, layer.bias)]

    def zeros(self, count: int, shape: tuple[int, ...]) -> Tensor:
        """A batch of zeros with the network's device, precision and layout."""
        return unflatten(self.parameters[0].new_zeros(count, math.prod(shape)), shape)

    def resting_states(self, count: int) -> list[Tensor]:
        return [self.zeros(count, layer.output_shape) for layer in self.layers]

    def present(self, images: Tensor, states: Sequence[Tensor]) -> Phase:
        phase = Phase(list(states), [], [])
        for layer, below in zip(self.layers, [images, *states], strict=False):
            drive, winners = layer.forward(below)
            phase.drives.append(drive)
            phase.winners.append(winners)
        return phase

    def with_states(self, phase: Phase, states: Sequence[Tensor]) -> Phase:
        """Other states for the same images. Equal states keep their winners."""
        changed = Phase(list(states), list(phase.drives), list(phase.winners))
        for index, layer in enumerate(self.layers[1:], start=1):
            changed.drives[index], changed.winners[index] = layer.forward(states[index - 1])
            # A relaxation has kernels of its own, which may decide a near-tie the other way.
            if (old := phase.winners[index]) is not None:
                is_same = (states[index - 1] == phase.states[index - 1]).all()
                changed.winners[index] = old.where(is_same, cast(Tensor, changed.winners[index]))
        return changed

    def relax(
        self, start: Phase, iterations: int, nudge: tuple[Tensor, Tensor] | None = None
    ) -> Phase:
        """`nudge` holds a row for each example: its β, and its one-hot target."""
        count, size = len(start.states[0]), spectral.EXAMPLES_AT_ONCE
        # Only one size is compiled, since each takes seconds.
        if self.compiled and count >= self._compiled_size:
            from ledger.runners.equilibrium import fused

            size = self._compiled_size
            if count == size:
                return fused.iterate(self.layers, start, iterations, nudge)
        if count <= size or not isinstance(self.layers[1], spectral.SpectralConv):
            return self._iterate(start, iterations, nudge)
        parts = []
        for offset in range(0, count, size):
            cut = itemgetter(slice(offset, offset + size))
            part_nudge = None if nudge is None else (cut(nudge[0]), cut(nudge[1]))
            parts.append(self.relax(start.map(cut), iterations, part_nudge))
        joined = Phase(_join([part.states for part in parts]), start.drives[:1], start.winners[:1])
        joined.drives += _join([part.drives[1:] for part in parts])
        joined.winners += [*_join([part.winners[1:-1] for part in parts]), None]
        return joined

    def _iterate(self, start: Phase, iterations: int, nudge: tuple[Tensor, Tensor] | None) -> Phase:
        """Each iteration updates the odd layers, then the even ones."""
        phase = Phase(list(start.states), list(start.drives), list(start.winners))
        states, drives, winners = phase.states, phase.drives, phase.winners
        layers = [self.layers[0], *(layer.held() for layer in self.layers[1:])]
        last = len(layers) - 1
        order = [*range(0, last + 1, 2), *range(1, last + 1, 2)]
        for index in order * iterations:
            if index < last:
                above = layers[index + 1]
                states[index] = above.settle(states[index + 1], winners[index + 1], drives[index])
                drives[index + 1], winners[index + 1] = above.forward(states[index])
            elif nudge is None:
                states[last] = drives[last]
            else:
                beta, targets = nudge
                states[last] = torch.addcmul(drives[last], beta, targets - states[last])
        return phase

    def gradients(self, images: Tensor, first: Phase, second: Phase, gap: float) -> list[Tensor]:
        """The contrast of two phases whose β differ by `gap`, in the order of `parameters`."""
        # Both phases share the first layer's input and winners, so one correlation serves both.
        contrast = first.states[0] - second.states[0]
        gradients = list(self.layers[0].correlate(contrast, images, first.winners[0]))
        for index, layer in enumerate(self.layers[1:], start=1):
            before, after = (
                layer.correlate(phase.states[index], phase.states[index - 1], phase.winners[index])
                for phase in (first, second)
            )
            gradients += [before[0] - after[0], before[1] - after[1]]
        return [gradient.div_(gap) for gradient in gradients]


def _join(parts: Sequence[Sequence[Any]]) -> list[Tensor]:
    return [torch.cat(pieces) for pieces in zip(*parts, strict=True)]
