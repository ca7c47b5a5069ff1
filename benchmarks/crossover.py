"""Time the crossover study's training steps, beside the Dual Propagation authors' JAX code.

    python benchmarks/crossover.py --peer-python JAX_ENV/bin/python --peer-checkout DUALPROP

The peer is Rasmuskh/dualprop_icml_2024 at 7b2595b; it needs jax, flax, optax and dm_pix. Without
it, only our side runs. A step includes augmentation and the optimiser, and no diagnostics.

On the CPU both sides are pinned to the same core (Linux) and timed in CPU seconds, in alternating
rounds. On a GPU, which is used if there is one, times are wall times. The floor is the step's
executed multiply-adds at the best rate that one large convolution reaches on this device.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import torch

from ledger.runners.crossover.network import ARCHITECTURES
from ledger.runners.crossover.trainer import Split, Trainer
from ledger.runners.crossover.training import make_rule
from ledger.runners.datasets import Examples
from ledger.runners.nets.device import Stopwatch
from ledger.runners.nets.layers import Conv

BATCH_SIZE = 100
PEER_METHODS = ("bp", "dp")
# The peer's steps as timed elsewhere on an H100 (TF32), to read ours against when it is not run.
PEER_H100_MS = {
    "bp": {"miniCNN": 0.47, "VGGlike": 1.11, "VGG16": 2.57},
    "dp": {"miniCNN": 1.83, "VGGlike": 10.7, "VGG16": 22.3},
}


def seconds(work: Callable[[], object], device: torch.device) -> float:
    watch, started = Stopwatch(device), time.process_time()
    with watch:
        work()
    return watch.seconds if device.type == "cuda" else time.process_time() - started


def best_macs_a_second(device: torch.device) -> float:
    weight = torch.randn(256, 256, 3, 3, device=device)
    layer = Conv(weight, weight.new_zeros(256), side=16, padding=1)
    count = 2000 if device.type == "cuda" else 50
    maps = torch.randn(count, 16, 16, 256, device=device).permute(0, 3, 1, 2)
    return count * layer.macs / min(seconds(lambda: layer.convolve(maps), device) for _ in range(8))


def our_trainer(method: str, network: str, steps: int, device: torch.device) -> Trainer:
    params = {"method": method, "network": network, "rate": 0.001, "epochs": 1, "seed": 0}
    rule = make_rule(params, device)
    random, count = np.random.default_rng(0), steps * BATCH_SIZE
    pixels = random.integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
    data = Split.on_device(
        Examples(pixels, random.integers(10, size=count, dtype=np.uint8)), device
    )
    rule.calibrate(data.images, data.targets)
    return Trainer(rule, data, rule.phases() // 2)  # for Forward-Forward, the middle layer


@contextmanager
def peer(
    options: argparse.Namespace, method: str, network: str, device: torch.device
) -> Iterator[Callable[[int], float]]:
    script = Path(__file__).with_name("crossover_peer.py")
    arguments = [options.peer_checkout, network, method, str(BATCH_SIZE)]
    with subprocess.Popen(
        [options.peer_python, "-B", script, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"JAX_PLATFORMS": device.type, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    ) as process:

        def run(steps: int) -> float:
            print(steps, file=process.stdin, flush=True)
            assert process.stdout is not None
            if not (reply := process.stdout.readline().split()):
                raise SystemExit("The peer stopped; its error is above.")
            return float(reply[device.type == "cuda"])

        run(0)  # waits for the compiler; the median passes over a slow first round
        yield run


def compare(options: argparse.Namespace, method: str, network: str, device: torch.device) -> str:
    steps = 200 if device.type == "cuda" else 4 if network == "miniCNN" else 1
    trainer = our_trainer(method, network, steps, device)
    ours, theirs = [], []
    with ExitStack() as stack:
        run_peer = None
        if options.peer_python and method in PEER_METHODS:
            run_peer = stack.enter_context(peer(options, method, network, device))
        for _ in range(options.rounds):
            ours.append(1000 * seconds(lambda: trainer.run_epoch(0), device) / steps)
            if run_peer:
                theirs.append(1000 * run_peer(steps) / steps)
    step = statistics.median(ours)
    floor = 1000 * BATCH_SIZE * trainer.rule.executed_macs() / best_macs_a_second(device)
    line = f"{method:7}{network:8}{step:10.2f} ms, {step / floor:.2f}x the floor of {floor:.2f} ms"
    if theirs:
        ratios = sorted(other / own for other, own in zip(theirs, ours, strict=True))
        line += f"; peer {statistics.median(theirs):.2f} ms, {statistics.median(ratios):.1f}x ours"
        line += f" (rounds {ratios[0]:.1f} to {ratios[-1]:.1f}, goal {2 if method == 'dp' else 1})"
    elif device.type == "cuda" and method in PEER_METHODS:
        line += f"; peer on an H100, not in this run: {PEER_H100_MS[method][network]} ms"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer-python")
    parser.add_argument("--peer-checkout")
    parser.add_argument("--methods", nargs="+", default=PEER_METHODS)
    parser.add_argument("--networks", nargs="+", default=ARCHITECTURES, choices=ARCHITECTURES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    if bool(options.peer_python) != bool(options.peer_checkout):
        parser.error("give both --peer-python and --peer-checkout, or neither")
    device = torch.device(options.device)
    if device.type == "cpu":
        torch.set_num_threads(1)
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "one CPU core"
    print(f"A step at batch {BATCH_SIZE} on {name}, torch {torch.__version__}")
    for method in options.methods:
        for network in options.networks:
            print(compare(options, method, network, device), flush=True)


if __name__ == "__main__":
    main()
