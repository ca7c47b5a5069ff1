"""Dual Propagation, transposed, at α = 0 (Høier and Zach 2024).

The definition sweeps upwards `passes` times. At α = 0 the forward drives never change, and news of
the label sinks one layer a pass. So the same updates can be ordered as downward waves, in which a
layer is computed only if its inputs can have changed and its result can still reach a gradient.
"""

from __future__ import annotations

import math

from pydantic import PositiveFloat, PositiveInt

from ledger.runners.crossover.network import cross_entropy, is_pooled, output_error
from ledger.runners.crossover.rule import Batch, Lesson, Rule, Work
from ledger.runners.crossover.settings import Settings


class DpSettings(Settings):
    beta: PositiveFloat = 0.1
    passes: PositiveInt = 16


class DualPropagation(Rule):
    settings_type = DpSettings
    settings: DpSettings

    def senders(self) -> list[tuple[int, bool]]:
        """The layers that send feedback, in order, and whether each first finds new winners."""
        layers, plan = self.network.layers, []
        for wave in range(1, self.settings.passes):
            changed = wave == 1
            lowest = max(1, wave + len(layers) - self.settings.passes)
            for index in range(len(layers) - 1, lowest - 1, -1):
                new_winners = wave > 1 and is_pooled(layers[index])
                changed = changed or new_winners
                if changed:
                    plan.append((index, new_winners))
        return plan

    def teach(self, batch: Batch) -> Lesson:
        layers, beta = self.network.layers, self.settings.beta
        free = self.network.forward(batch.images)
        error = output_error(free.states[-1], batch.targets)
        nudged = list(free.states)
        shifts = {len(layers): error * -beta}
        senders = self.senders()
        # Readying a layer costs a pass over its weight, which only repeated use repays.
        held = {index: layers[index].held() for index in {index for index, new in senders if new}}
        for index, new_winners in senders:
            if index + 1 not in shifts:
                shifts[index + 1] = nudged[index + 1] - free.states[index + 1]
            layer = held.get(index, layers[index])
            winners = layer.forward(nudged[index])[1] if new_winners else free.winners[index]
            nudged[index] = layer.settle(
                shifts[index + 1], winners, free.drives[index - 1], math.inf
            )
            shifts.pop(index, None)
        signals = [(free.states[i] - nudged[i]).div_(beta) for i in range(1, len(layers))]
        gradients = self.network.correlate([*signals, error], free.states, free.winners)
        return Lesson(cross_entropy(free.states[-1], batch.targets), gradients, signals)

    def work(self) -> Work:
        network, passes = self.network, self.settings.passes
        winner_macs = sum(layer.macs for layer in network.layers[1:] if is_pooled(layer))
        pass_macs = network.macs + network.feedback_macs + winner_macs
        return Work(
            affine_macs=network.macs + passes * pass_macs,
            correlation_macs=network.macs,
            relaxation_steps=passes,
        )

    def executed_macs(self) -> int:
        layers = self.network.layers
        waves = sum(layers[index].macs * (1 + new) for index, new in self.senders())
        return 2 * self.network.macs + waves


RULE = DualPropagation
