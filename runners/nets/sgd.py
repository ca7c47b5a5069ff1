"""Momentum SGD whose rates live on the device, so that a captured step can follow a schedule."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ledger.runners.nets.gpu import can_fuse


class MomentumSGD:
    """v ← momentum·v + gradient + decay·θ, then θ ← θ − rate·v, in place."""

    def __init__(
        self,
        parameters: Sequence[Tensor],
        rates: float | Sequence[float],
        *,
        momentum: float,
        decay: float,
    ) -> None:
        self.parameters = list(parameters)
        self.velocities = [torch.zeros_like(parameter) for parameter in parameters]
        self.rates = parameters[0].new_empty(len(parameters))
        """One for each parameter. A step may write to it, also inside a graph."""
        self.momentum = momentum
        self.decay = decay
        self._constants = self.rates.new_tensor([momentum, decay])
        self._fused = can_fuse(self.rates.device)
        self.set_rates(rates)

    def set_rates(self, rates: float | Sequence[float]) -> None:
        """Give one rate for all parameters, or one for each. Call it between steps."""
        if isinstance(rates, Sequence):
            self.rates.copy_(torch.tensor(rates, dtype=self.rates.dtype))
        else:
            self.rates.fill_(rates)

    def step(self, gradients: Sequence[Tensor]) -> None:
        if self._fused:
            from ledger.runners.nets.gpu.sgd import descend

            for tensors in zip(
                self.parameters, self.velocities, gradients, self.rates, strict=True
            ):
                descend(*tensors, self._constants)
            return
        torch._foreach_mul_(self.velocities, self.momentum)
        torch._foreach_add_(self.velocities, list(gradients))
        torch._foreach_add_(self.velocities, self.parameters, alpha=self.decay)
        for parameter, velocity, rate in zip(
            self.parameters, self.velocities, self.rates, strict=True
        ):
            parameter.addcmul_(velocity, rate, value=-1)


def cosine(start: float, end: float, progress: float) -> float:
    """Half a cosine from `start` to `end` as `progress` goes from 0 to 1; `end` after that."""
    return end + (start - end) * (1 + math.cos(math.pi * min(progress, 1))) / 2
