"""Clean Kolen-Pollack: feedback weights learn from the same activities as the forward ones."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from ledger.runners.crossover.measures import cosine, relative_error
from ledger.runners.crossover.network import Pass
from ledger.runners.crossover.rule import Batch, Lesson, Work
from ledger.runners.crossover.rules.fa import FeedbackAlignment


class KolenPollack(FeedbackAlignment):
    def learned(self) -> list[Tensor]:
        return [*self.network.parameters, *self.feedback.values()]

    def learn(self, free: Pass, targets: Tensor) -> Lesson:
        # Both directions correlate the same two activities, so a step computes that once.
        lesson = super().learn(free, targets)
        return replace(lesson, gradients=lesson.gradients + lesson.gradients[2::2])

    def reciprocal_correlations(self, free: Pass, signals: list[Tensor]) -> list[Tensor]:
        """The feedback weights' gradients, worked out from the feedback path alone."""
        correlations: list[Tensor] = []
        for index, weight in self.feedback.items():
            variable = weight.detach().requires_grad_()
            layer, below = self.network.layers[index], free.states[index]
            with torch.enable_grad():
                sent = layer.transpose(signals[index], free.winners[index], variable)
                # Given a gradient to start from, torch would spend half a second importing SymPy.
                correlations += torch.autograd.grad((sent * (below / len(below))).sum(), variable)
        return correlations

    def diagnose(self, probe: Batch) -> dict[str, list[Tensor]]:
        free = self.network.forward(probe.images)
        signals = self.sweep(free, probe.targets)
        forward = self.network.correlate(signals, free.states, free.winners)[2::2]
        reciprocal = self.reciprocal_correlations(free, signals)
        weights = self.network.parameters[2::2]
        return {
            "feedback_cosine": list(map(cosine, self.feedback.values(), weights)),
            "reciprocal_error": list(map(relative_error, reciprocal, forward)),
        }

    def work(self) -> Work:
        return replace(super().work(), feedback_correlation_macs=self.network.feedback_macs)

    def executed_macs(self) -> int:
        return super().work().total_macs


RULE = KolenPollack
