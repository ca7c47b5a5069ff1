"""Adam with its rate and step count on the device, so that a captured step can replay it."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8


class Adam:
    def __init__(self, parameters: Sequence[Tensor], rate: float) -> None:
        self.parameters = list(parameters)
        self.rates = parameters[0].new_full((len(parameters),), rate)
        self._means = [torch.zeros_like(parameter) for parameter in parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._steps = parameters[0].new_zeros(())
        self.velocities = [*self._means, *self._squares, self._steps]
        """All that it remembers from step to step."""

    def step(self, gradients: Sequence[Tensor]) -> None:
        self._steps += 1
        rates = self.rates / (1 - torch.full_like(self._steps, MEAN_DECAY) ** self._steps)
        correction = 1 - torch.full_like(self._steps, SQUARE_DECAY) ** self._steps
        for parameter, gradient, mean, square, rate in zip(
            self.parameters, gradients, self._means, self._squares, rates, strict=True
        ):
            mean.lerp_(gradient, 1 - MEAN_DECAY)
            square.mul_(SQUARE_DECAY).addcmul_(gradient, gradient, value=1 - SQUARE_DECAY)
            parameter.addcdiv_(mean * rate, (square / correction).sqrt_().add_(EPSILON), value=-1)
