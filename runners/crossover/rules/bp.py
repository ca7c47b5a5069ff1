"""Backpropagation, with the two joints at which its relatives depart from it."""

from __future__ import annotations

from torch import Tensor

from ledger.runners.crossover.network import Pass, cross_entropy, output_error, where_active
from ledger.runners.crossover.rule import Batch, Lesson, Rule, Work


class Backpropagation(Rule):
    def teach(self, batch: Batch) -> Lesson:
        return self.learn(self.network.forward(batch.images), batch.targets)

    def learn(self, free: Pass, targets: Tensor) -> Lesson:
        """The lesson from activities that are already known."""
        signals = self.sweep(free, targets)
        gradients = self.network.correlate(signals, free.states, free.winners)
        return Lesson(cross_entropy(free.states[-1], targets), gradients, signals[:-1])

    def sweep(self, free: Pass, targets: Tensor) -> list[Tensor]:
        """Every layer's teaching signal, the output's last."""
        signals = [output_error(free.states[-1], targets)]
        for index in range(len(self.network.layers) - 1, 0, -1):
            instruction = self.send_down(index, signals[0], free)
            signals.insert(0, where_active(instruction, free.states[index]))
        return signals

    def send_down(self, index: int, signal: Tensor, free: Pass) -> Tensor:
        """What layer `index` tells the units that feed it."""
        return self.network.layers[index].transpose(signal, free.winners[index])

    def work(self) -> Work:
        network = self.network
        return Work(affine_macs=network.macs + network.feedback_macs, correlation_macs=network.macs)


RULE = Backpropagation
