"""The layer-state study's confirmation on one GPU, from the freeze to the verdict."""

import statistics

from benchmarks.harness import Bench, ledger, report
from ledger.provenance import gpu

AUTHORS_STEPS_SECONDS = 335  # 7,110 steps of 47 ms, on an H100
GOAL_SECONDS = 90
# The work is the confirmation's, but its seeds and its holdout are not for timing.
STAND_INS = {
    "[1989, 1990, 1991, 1992, 1993]": "[7, 8, 9, 10, 11]",
    "data_seed: 6100": "data_seed: 6200",
    "validation-6100": "validation-6200",
}


def confirmation(bench: Bench) -> None:
    if not gpu.visible():
        print("| The layer-state confirmation | skipped: no GPU |")
        return

    def seconds() -> float:
        folder = bench.empty("layer-state")
        ledger(folder, "init", "--from", "layer-state")
        protocol = folder / "layer-state.yaml"
        for real, stand_in in STAND_INS.items():
            before, after = protocol.read_text().split(real)
            protocol.write_text(before + stand_in + after)
        commands = [
            ledger(folder, "freeze", protocol),
            ledger(folder, "worker", "layer-state/confirm"),
            ledger(folder, "gate", "layer-state/confirm", allowed=(0, 1)),
        ]
        return sum(command.seconds for command in commands)

    ours = statistics.median(seconds() for _ in range(bench.rounds))
    work, beside = "The layer-state confirmation", "the authors' steps alone on an H100"
    report(work, ours, beside, AUTHORS_STEPS_SECONDS, at_most=GOAL_SECONDS / AUTHORS_STEPS_SECONDS)
