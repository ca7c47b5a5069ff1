"""The three networks, and the forward pass that most rules start from.

Layers count from 0 here, so `states[i]` enters layer `i` and `states[i + 1]` leaves it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ledger.runners.datasets.cifar10 import CLASSES, SIDE
from ledger.runners.nets.batches import stream
from ledger.runners.nets.layers import Conv, Dense, Winners, fastest

# A number is a 3x3 convolution's channels, "p" adds a 2x2 max-pool, and "d" marks a dense layer.
# Every network ends in one more dense layer, to the ten classes.
ARCHITECTURES = {
    "miniCNN": "64p 64p",
    "VGGlike": "128p 256p 512p 512p",
    "VGG16": "64 64p 128 128p 256 256 256p 512 512 512p 512 512 512p 4096d 4096d",
}
IMAGE_SHAPE = (3, SIDE, SIDE)
TRUNCATED_DEVIATION = 0.87962566  # of a standard normal cut off at ±2


@dataclass(frozen=True)
class Pass:
    states: list[Tensor]
    """The images, each hidden layer's activity, and the logits."""
    drives: list[Tensor]
    """Each layer's affine map and pool, before the ReLU."""
    winners: list[Winners]


class Network:
    def __init__(self, layers: Sequence[Conv | Dense]) -> None:
        self.layers = list(layers)
        self.parameters = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
        self.macs = sum(layer.macs for layer in layers)
        self.feedback_macs = self.macs - layers[0].macs
        """Of one sweep from the output down to the first hidden layer."""

    def forward(self, images: Tensor) -> Pass:
        result = Pass([images], [], [])
        for layer in self.layers:
            drive, winners = layer.forward(result.states[-1])
            result.states.append(drive if layer is self.layers[-1] else drive.relu())
            result.drives.append(drive)
            result.winners.append(winners)
        return result

    def correlate(
        self, signals: Sequence[Tensor], states: Sequence[Tensor], winners: Sequence[Winners]
    ) -> list[Tensor]:
        """Each layer's signal against its input, in the order of `parameters`."""
        return [
            gradient
            for index, layer in enumerate(self.layers)
            for gradient in layer.correlate(signals[index], states[index], winners[index])
        ]

    def place(self, tensor: Tensor) -> Tensor:
        """On the network's device, in its precision."""
        return tensor.to(self.parameters[0].device, self.parameters[0].dtype)


def build(
    architecture: str,
    seed: int,
    *,
    width: float = 1,
    gain: float = 1,
    device: torch.device | str = "cpu",
    dtype: torch.dtype = torch.float32,
) -> Network:
    """`architecture` is written like the values of ARCHITECTURES; `width` scales hidden layers."""
    generator = stream(seed, "weights")
    hidden = [
        (math.ceil(int(word.rstrip("pd")) * width), word[-1]) for word in architecture.split()
    ]
    layers: list[Conv | Dense] = []
    for size, kind in [*hidden, (CLASSES, "d")]:
        below = layers[-1].output_shape if layers else IMAGE_SHAPE
        shape = (math.prod(below), size) if kind == "d" else (size, below[0], 3, 3)
        weight = draw_weight(shape, generator).mul_(gain).to(device, dtype)
        bias = weight.new_zeros(size)
        if kind == "d":
            layers.append(Dense(weight, bias, input_shape=below))
        else:
            layers.append(Conv(weight, bias, side=below[-1], padding=1, pooled=kind == "p"))
    return Network([fastest(layer) for layer in layers])


def draw_weight(shape: Sequence[int], generator: torch.Generator) -> Tensor:
    """A truncated normal of variance 1/fan-in, for a dense matrix or a kernel."""
    fan_in = shape[0] if len(shape) == 2 else math.prod(shape[1:])
    # By the inverse distribution function: torch's own sampler has changed between versions.
    mass = math.erf(math.sqrt(2))
    normal = torch.empty(tuple(shape)).uniform_(-mass, mass, generator=generator).erfinv_()
    return normal.mul_(math.sqrt(2 / fan_in) / TRUNCATED_DEVIATION)


def is_pooled(layer: Conv | Dense) -> bool:
    return isinstance(layer, Conv) and layer.pooled


def where_active(signal: Tensor, state: Tensor) -> Tensor:
    """`signal` where `state` is positive and zero elsewhere, in one kernel."""
    masked: Tensor = torch.ops.aten.threshold_backward(signal, state, 0)
    return masked


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return (logits.log_softmax(1) * targets).sum() / -len(targets)


def output_error(logits: Tensor, targets: Tensor) -> Tensor:
    """Each example's own derivative of the cross-entropy by its logits."""
    return logits.softmax(1) - targets
