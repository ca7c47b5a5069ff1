"""The rules' defining equations, literally and by automatic differentiation, for the checks.

Nothing here calls a layer's own forward map, transpose or correlation.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ledger.runners.crossover.network import Network, is_pooled
from ledger.runners.crossover.rule import Batch
from ledger.runners.crossover.rules.ep import EpSettings


def affine(
    network: Network, index: int, below: Tensor, parameters: Sequence[Tensor] | None = None
) -> Tensor:
    """Layer `index` and its pool. `parameters` stand in for the whole network's."""
    weight, bias = (parameters or network.parameters)[2 * index : 2 * index + 2]
    if weight.dim() == 2:
        return _rows(below) @ weight + bias
    maps = F.conv2d(below, weight, bias, padding=1)
    return F.max_pool2d(maps, 2) if is_pooled(network.layers[index]) else maps


def states(
    network: Network, images: Tensor, parameters: Sequence[Tensor] | None = None
) -> list[Tensor]:
    found = [images]
    for index in range(len(network.layers)):
        drive = affine(network, index, found[-1], parameters)
        found.append(drive.relu() if index + 1 < len(network.layers) else drive)
    return found


def feedback(network: Network, index: int, above: Tensor, below: Tensor) -> Tensor:
    """The derivative of <above, affine(below)> by `below`."""
    (below,) = _variables([below])
    return torch.autograd.grad((above * affine(network, index, below)).sum(), below)[0]


def loss_gradients(network: Network, batch: Batch) -> Sequence[Tensor]:
    parameters = _variables(network.parameters)
    logits = states(network, batch.images, parameters)[-1]
    return torch.autograd.grad(F.cross_entropy(logits, batch.targets), parameters)


def local_gradients(
    network: Network, inputs: Sequence[Tensor], signals: Sequence[Tensor]
) -> Sequence[Tensor]:
    """Of the batch mean of <signal, affine(input)>, with signals and inputs held constant."""
    parameters = _variables(network.parameters)
    objectives = [
        (signal * affine(network, index, inputs[index], parameters)).sum() / len(signal)
        for index, signal in enumerate(signals)
    ]
    return torch.autograd.grad(objectives, parameters)


def readout_correlation(above: Tensor, below: Tensor) -> list[Tensor]:
    outer = torch.stack([torch.outer(*pair) for pair in zip(_rows(below), above, strict=True)])
    return [outer.mean(0), above.mean(0)]


def goodness_loss(network: Network, batch: Batch, learner: int, threshold: float) -> list[Tensor]:
    """Forward-Forward's loss at one layer, then its gradients by that layer's weight and bias."""
    parameters = _variables(network.parameters)

    def goodness(labels: Tensor) -> Tensor:
        state = batch.images.clone()
        state[:, 0, 0, :10] = 0
        state[range(len(state)), 0, 0, labels] = batch.images.max()
        for index in range(learner + 1):
            length = state.square().sum(tuple(range(1, state.dim())), keepdim=True).sqrt()
            state = affine(network, index, state / (length + 1e-4), parameters).relu()
        return state.square().flatten(1).mean(1)

    labels = batch.targets.argmax(1)
    positive, negative = goodness(labels), goodness(labels[batch.chance])
    loss = ((threshold - positive).exp().log1p() + (negative - threshold).exp().log1p()).mean() / 2
    return [loss.detach(), *torch.autograd.grad(loss, parameters[2 * learner : 2 * learner + 2])]


def equilibria(
    network: Network, batch: Batch, settings: EpSettings, beta: float
) -> tuple[list[Tensor], list[Tensor]]:
    """Equilibrium Propagation's free and nudged states, the images first."""
    depth = len(network.layers)

    def relax(old: list[Tensor], nudge: float, steps: int) -> list[Tensor]:
        for _ in range(steps):
            new = [batch.images]
            for index in range(1, depth + 1):
                if index < depth:
                    force = feedback(network, index, old[index + 1], old[index])
                else:
                    force = 2 * nudge * (batch.targets - old[index])
                change = -old[index] + affine(network, index - 1, old[index - 1]) + force
                new.append((old[index] + settings.dt * change).clamp(0, 1))
            old = new
        return old

    rest = [batch.images, *map(torch.zeros_like, states(network, batch.images)[1:])]
    free = relax(rest, 0, settings.free_steps)
    return free, relax(free, beta, settings.nudged_steps)


def _rows(state: Tensor) -> Tensor:
    return state.movedim(1, -1).reshape(len(state), -1)


def _variables(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.detach().requires_grad_() for tensor in tensors]
