"""Faults between the network's dynamics and its weights, and the corrections tried on them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ledger.runners.equilibrium.network import Network, Phase
from ledger.runners.equilibrium.settings import Settings
from ledger.runners.nets.batches import stream

COEFFICIENT_SPREAD = 0.25
PREDICTORS = ("constant", "innovation")


class Rule:
    """The clean learning rule. Its subclasses disturb it."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self.network = network
        self.condition = settings.condition
        self.ratio = settings.ratio or 0.0
        self.gap = settings.beta * (2 if settings.estimator == "centered" else 1)
        device = network.parameters[0].device
        self.squares = torch.zeros(2, dtype=torch.float64, device=device)
        """Running sums of squares: of the disturbance left uncorrected, and of the clean signal."""
        self.neutral_observations = torch.zeros((), dtype=torch.int64, device=device)
        self.calibration = [self.neutral_observations]
        """What `calibrate` writes, and so what a checkpoint must hold."""

    def calibrate(self, images: Tensor, first: Phase, second: Phase) -> None:
        """Size the disturbance and fit its predictor, on the first batch's own phases."""

    def draw(self, generator: torch.Generator) -> None:
        """Draw the next step's random numbers, which a captured step cannot do itself."""

    def gradients(self, images: Tensor, first: Phase, second: Phase) -> list[Tensor]:
        return self.network.gradients(images, first, second, self.gap)

    def residual_ratio(self) -> float:
        """The RMS of what is left of the disturbance over that of the clean signal."""
        residual, signal = self.squares
        return 0.0 if residual == 0 else math.sqrt(residual / signal)

    def _measure(self, residuals: Sequence[Tensor], signals: Sequence[Tensor]) -> None:
        norms = [torch.linalg.vector_norm(tensor) for tensor in (*residuals, *signals)]
        self.squares += torch.stack(norms).double().square().view(2, -1).sum(1)


class LayerStateBias(Rule):
    """The rule reads each second-phase state plus an affine function of the first-phase state."""

    def __init__(self, network: Network, settings: Settings) -> None:
        super().__init__(network, settings)
        generator = stream(settings.seed, "layer-state bias")
        self._biases = [_Bias(zeros, generator) for zeros in network.resting_states(1)]
        self._predictors = [
            _Predictor(zeros, settings.predictor_rate, affine=self.condition == "innovation")
            for zeros in network.resting_states(1)
        ]
        noisy = self.condition == "noise"
        self._noise = network.resting_states(settings.batch_size) if noisy else []
        for bias, predictor in zip(self._biases, self._predictors, strict=True):
            self.calibration += [bias.state_rms, bias.scale, predictor.intercept, predictor.slope]

    def calibrate(self, images: Tensor, first: Phase, second: Phase) -> None:
        for bias, predictor, before, after in zip(
            self._biases, self._predictors, first.states, second.states, strict=True
        ):
            bias.resize(before, self.ratio * _rms(after - before))
            if self.condition in PREDICTORS:
                features = bias.features(before)
                self.neutral_observations.fill_(predictor.fit(features, bias.at(features)))

    def draw(self, generator: torch.Generator) -> None:
        for noise in self._noise:
            # torch fills only row-major memory with vector instructions.
            noise.as_strided((noise.numel(),), (1,)).normal_(generator=generator)

    def gradients(self, images: Tensor, first: Phase, second: Phase) -> list[Tensor]:
        residuals = [self._residual(index, state) for index, state in enumerate(first.states)]
        self._measure(residuals, torch._foreach_sub(second.states, first.states))
        read = self.network.with_states(second, torch._foreach_add(second.states, residuals))
        return super().gradients(images, first, read)

    def _residual(self, index: int, state: Tensor) -> Tensor:
        features = self._biases[index].features(state)
        bias = self._biases[index].at(features)
        if self.condition == "raw":
            return bias
        if self.condition == "noise":
            return self._noise[index][: len(state)] * _rms(bias)
        return bias - (bias if self.condition == "oracle" else self._predictors[index].at(features))


class _Bias:
    """One layer's k(a + c·φ), where φ is the state over the layer's RMS on the first batch."""

    def __init__(self, zeros: Tensor, generator: torch.Generator) -> None:
        self._intercept = 1 + COEFFICIENT_SPREAD * _normal(zeros, generator)
        self._slope = 1 + COEFFICIENT_SPREAD * _normal(zeros, generator)
        self.state_rms = zeros.new_ones(())
        self.scale = zeros.new_ones(())

    def resize(self, states: Tensor, rms: Tensor) -> None:
        # A layer that is silent on the first batch has no scale of its own.
        self.state_rms.copy_(_rms(states) if states.any() else torch.ones_like(rms))
        self.scale.mul_(rms / _rms(self.at(self.features(states))))

    def features(self, states: Tensor) -> Tensor:
        return states / self.state_rms

    def at(self, features: Tensor) -> Tensor:
        return (features * self._slope).add_(self._intercept).mul_(self.scale)


class _Predictor:
    """Normalised least mean squares for each neuron. It sees readings, never the coefficients."""

    def __init__(self, zeros: Tensor, rate: float, *, affine: bool) -> None:
        self.intercept = torch.zeros_like(zeros)
        self.slope = torch.zeros_like(zeros)
        self._rate = rate
        self._affine = affine

    def fit(self, features: Tensor, readings: Tensor) -> int:
        """One pass, an example at a time. Returns how many it saw."""
        inputs = features if self._affine else torch.zeros_like(features)
        gains = self._rate / (1 + inputs.square())
        for feature, reading, gain in zip(inputs, readings, gains, strict=True):
            correction = (reading - self.at(feature)) * gain
            self.intercept += correction
            self.slope += correction * feature
        return len(readings)

    def at(self, features: Tensor) -> Tensor:
        return (features * self.slope).add_(self.intercept)


class UpdateOffset(Rule):
    """Each parameter's gradient carries a fixed offset of its own."""

    def __init__(self, network: Network, settings: Settings) -> None:
        super().__init__(network, settings)
        generator = stream(settings.seed, "update offset")
        self._offsets = [_normal(parameter, generator) for parameter in network.parameters]
        self._measured = [torch.zeros_like(parameter) for parameter in network.parameters]
        self.calibration += [*self._offsets, *self._measured]

    def calibrate(self, images: Tensor, first: Phase, second: Phase) -> None:
        clean = super().gradients(images, first, second)
        for offset, gradient in zip(self._offsets, clean, strict=True):
            offset.mul_(self.ratio * _rms(gradient) / _rms(offset))
        if self.condition in PREDICTORS:
            # With no teaching signal the phases agree, and the circuit gives out its offset alone.
            probe = self._circuit(super().gradients(images, first, first))
            torch._foreach_copy_(self._measured, probe)
            self.neutral_observations += 1

    def gradients(self, images: Tensor, first: Phase, second: Phase) -> list[Tensor]:
        clean = super().gradients(images, first, second)
        if self.condition == "oracle":
            # Cancelling first spares the gradient a rounding, so the oracle equals clean exactly.
            used = torch._foreach_add(clean, torch._foreach_sub(self._offsets, self._offsets))
        else:
            used = torch._foreach_sub(self._circuit(clean), self._measured)
        self._measure(torch._foreach_sub(used, clean), clean)
        return list(used)

    def _circuit(self, gradients: list[Tensor]) -> list[Tensor]:
        return list(torch._foreach_add(gradients, self._offsets))


def make_rule(network: Network, settings: Settings) -> Rule:
    if settings.condition == "clean":
        return Rule(network, settings)
    kind = LayerStateBias if settings.disturbance == "layer_state" else UpdateOffset
    return kind(network, settings)


def _rms(tensor: Tensor) -> Tensor:
    return tensor.square().mean().sqrt()


def _normal(like: Tensor, generator: torch.Generator) -> Tensor:
    """Standard normal numbers that depend on neither the device nor the precision."""
    values = torch.randn(like.shape, generator=generator, dtype=torch.float64)
    return torch.empty_like(like).copy_(values)
