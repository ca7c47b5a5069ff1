"""Training and evaluation steps on fixed buffers: CUDA graphs on a GPU, plain calls on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from ledger.runners.datasets.fashion_mnist import CLASSES
from ledger.runners.equilibrium.disturbances import make_rule
from ledger.runners.equilibrium.network import Network, Phase
from ledger.runners.equilibrium.settings import Settings
from ledger.runners.nets.batches import stream
from ledger.runners.nets.device import capture
from ledger.runners.nets.sgd import MomentumSGD, cosine

# Where both phases relax as one batch: that saves kernel launches, but overflows a CPU's cache.
STACKING_DEVICES = ["cuda"]

# The two phases' nudges, in units of β. With two rows, a fair coin picks one for each batch.
NUDGES = {
    "positive": [(0, 1)],
    "negative": [(-1, 0)],
    "centered": [(-1, 1)],
    "random_sign": [(0, 1), (-1, 0)],
}


@dataclass(frozen=True)
class _Batch:
    """The buffers of one batch size."""

    images: Tensor
    targets: Tensor
    states: list[Tensor]

    def load(self, images: Tensor, targets: Tensor) -> None:
        self.images.copy_(images)
        self.targets.copy_(targets)


class Learner:
    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings = settings
        self.device = device
        self.network = Network(settings, device)
        self.rule = make_rule(self.network, settings)
        self.optimiser = MomentumSGD(
            self.network.parameters, 0.0, momentum=settings.momentum, decay=settings.weight_decay
        )
        self.stack_phases = device.type in STACKING_DEVICES
        self.learned = [
            *self.network.parameters,
            *self.optimiser.velocities,
            *self.rule.calibration,
        ]
        """Everything that one epoch hands to the next."""
        self._nudges = self.network.parameters[0].new_tensor(NUDGES[settings.estimator])
        self._nudges *= settings.beta
        self._betas = self._nudges[0].clone()
        self._totals = torch.zeros(2, dtype=torch.float64, device=device)
        self._training: dict[int, tuple[_Batch, Callable[[], None]]] = {}
        self._evaluation: dict[int, tuple[_Batch, Callable[[], None]]] = {}

    def prepare(self, training_sizes: Iterable[int], evaluation_sizes: Iterable[int]) -> None:
        """Warm up and capture a step for each batch size. Nothing is learned."""
        for size in training_sizes:
            batch = self._new_batch(size)
            changed = [*self.learned, *batch.states, self.rule.squares, self._totals]
            self._training[size] = batch, capture(partial(self._train, batch), changed)
        for size in evaluation_sizes:
            batch = self._new_batch(size)
            self._evaluation[size] = batch, capture(partial(self._score, batch), [self._totals])

    def begin_epoch(self, epoch: int) -> None:
        """Epochs count from 0. Given `learned`, an epoch does not depend on those before it."""
        settings = self.settings
        rates = settings.rates
        if settings.schedule_epochs is not None:
            progress = epoch / settings.schedule_epochs
            rates = [cosine(rate, settings.final_rate, progress) for rate in rates]
        self.optimiser.set_rates([rate for rate in rates for _ in ("weight", "bias")])
        self._coins = stream(settings.seed, "nudge signs", epoch)
        self._noise = stream(settings.seed, "noise", epoch, device=self.device)
        self._calibrated = epoch > 0
        self._totals.zero_()
        self.rule.squares.zero_()
        # A short batch comes once an epoch, so this also starts it from rest.
        for batch, _ in self._training.values():
            torch._foreach_zero_(batch.states)

    def train(self, images: Tensor, targets: Tensor) -> None:
        """One step, from the state that the last step's second phase left."""
        batch, step = self._training[len(images)]
        batch.load(images, targets)
        self.rule.draw(self._noise)
        if len(self._nudges) > 1:
            self._betas.copy_(self._nudges[int(torch.randint(2, (), generator=self._coins))])
        if self._calibrated:
            step()
        else:
            self._train(batch, calibrate=True)
            self._calibrated = True

    def evaluate(self, images: Tensor, targets: Tensor) -> None:
        batch, step = self._evaluation[len(images)]
        batch.load(images, targets)
        step()

    def take_scores(self, count: int) -> tuple[float, float]:
        """The free phase's accuracy, in points, and loss on the last `count` examples."""
        correct, loss = self._totals.tolist()
        self._totals.zero_()
        return 100 * correct / count, loss / count

    def is_finite(self) -> bool:
        return all(tensor.isfinite().all() for tensor in [self._totals, *self.network.parameters])

    def _new_batch(self, size: int) -> _Batch:
        network = self.network
        return _Batch(
            network.zeros(size, network.layers[0].input_shape),
            network.zeros(size, (CLASSES,)),
            network.resting_states(size),
        )

    def _score(self, batch: _Batch) -> None:
        self._infer(batch)

    def _infer(self, batch: _Batch) -> Phase:
        start = self.network.present(batch.images, batch.states)
        free = self.network.relax(start, self.settings.inference_iterations)
        outputs = free.states[-1]
        correct = batch.targets.gather(1, outputs.argmax(1, keepdim=True)).sum()
        self._totals += torch.stack([correct, (outputs - batch.targets).square().sum() / 2])
        return free

    def _train(self, batch: _Batch, *, calibrate: bool = False) -> None:
        first, second = self._nudge(self._infer(batch), batch.targets)
        if calibrate:
            self.rule.calibrate(batch.images, first, second)
        self.optimiser.step(self.rule.gradients(batch.images, first, second))
        torch._foreach_copy_(batch.states, second.states)

    def _nudge(self, free: Phase, targets: Tensor) -> tuple[Phase, Phase]:
        relax = partial(self.network.relax, iterations=self.settings.training_iterations)
        size = len(targets)
        betas = self._betas[:, None, None].expand(2, size, 1)
        if not self.stack_phases:
            first, second = (relax(free, nudge=(beta, targets)) for beta in betas)
            return first, second
        both = relax(free.map(_twice), nudge=(betas.flatten(0, 1), _twice(targets)))
        return both.map(lambda tensor: tensor[:size]), both.map(lambda tensor: tensor[size:])


def _twice(batch: Tensor) -> Tensor:
    return torch.cat([batch, batch])
