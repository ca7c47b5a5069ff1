"""Time one equilibrium-propagation training step beside the authors' code.

    python benchmarks/equilibrium.py CHECKOUT [--network conv32] [--device cuda]

CHECKOUT is a clone of rain-neuromorphics/energy-based-learning at the revision that the studies
cite. Both sides train on the same Fashion-MNIST batches, already on the device, in alternate
rounds. A floor is a count of multiply-adds at the rate of the device's best dense product.
"""

import argparse
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F

from ledger import Cell
from ledger.runners.equilibrium import fourier
from ledger.runners.equilibrium.data import Data
from ledger.runners.equilibrium.learner import Learner
from ledger.runners.equilibrium.settings import Settings
from ledger.runners.equilibrium.spectral import SpectralConv
from ledger.runners.equilibrium.training import AUTHOR_REVISION
from ledger.runners.nets.device import Stopwatch, set_precision

ESTIMATORS = {"conv28": "positive", "conv32": "centered"}


def our_step(learner):
    learner.prepare([learner.settings.batch_size], [])
    learner.begin_epoch(0)
    return learner.train


def authors_step(checkout, settings, device):
    """Their trainer on a loader of one batch, with none of its optional statistics."""
    sys.path.insert(0, str(checkout))
    from model.function.cost import SquaredError
    from model.function.network import Network
    from model.hopfield import network as energies
    from model.hopfield.minimizer import FixedPointMinimizer
    from training.epoch import Trainer
    from training.sgd import AugmentedFunction, EquilibriumProp

    kind = getattr(energies, settings.network.replace("conv", "ConvHopfieldEnergy"))
    energy = kind(num_inputs=1, num_outputs=10, weight_gains=settings.gains)
    energy.set_device(device)
    network, cost = Network(energy), SquaredError(energy.layers()[-1])
    nudged = AugmentedFunction(energy, cost)
    inference, relaxation = (
        FixedPointMinimizer(function, network.free_layers(), iterations)
        for function, iterations in [
            (energy, settings.inference_iterations),
            (nudged, settings.training_iterations),
        ]
    )
    parameters = energy.params()
    estimator = EquilibriumProp(
        parameters, energy.layers(), nudged, cost, relaxation, settings.estimator, settings.beta
    )
    groups = [
        {"params": parameter.state, "lr": rate}
        for parameter, rate in zip(parameters, settings.rates * 2, strict=True)
    ]
    optimiser = torch.optim.SGD(
        groups, momentum=settings.momentum, weight_decay=settings.weight_decay
    )
    loader = []
    trainer = Trainer(network, cost, parameters, loader, estimator, optimiser, inference)

    def step(images, targets):
        loader[:] = [(images, targets.argmax(1))]
        trainer.run()

    return step


def seconds(work, device, clock):
    if clock == "cpu":
        started = time.process_time()
        work()
        return time.process_time() - started
    watch = Stopwatch(device)
    with watch:
        work()
    return watch.seconds


def best_rate(device, clock):
    """Multiply-adds a second in a large convolution, which outruns torch's matrix product."""
    count = 1024 if device.type == "cuda" else 8
    maps, kernel = (
        torch.randn(shape, device=device).contiguous(memory_format=torch.channels_last)
        for shape in [(count, 128, 34, 34), (128, 128, 3, 3)]
    )
    quickest = min(seconds(lambda: F.conv2d(maps, kernel), device, clock) for _ in range(20))
    return count * 32 * 32 * kernel.numel() / quickest


def multiply_adds(learner, *, as_executed):
    """A step's, with no convolution repeated: by direct sums, or by the method in use."""
    settings, (first, *others) = learner.settings, learner.network.layers
    passes = 1 + 2 * (settings.inference_iterations + 2 * settings.training_iterations)
    total = 2 * first.macs
    for layer in others:
        spectral = as_executed and isinstance(layer, SpectralConv)
        total += passes * (spectral_macs(layer) if spectral else layer.macs) + 2 * layer.macs
    return total * settings.batch_size


def spectral_macs(layer):
    """An addition in a transform counts as one."""
    (inputs, side, _), outputs = layer.input_shape, len(layer.bias)

    def steps(axis, kept):
        sums = [row for matrix in fourier.rounds(axis, kept) for row in matrix]
        return sum(int(row.count_nonzero()) - (1 in row) for row in sums)

    transforms = [
        channels * (kept * steps("rows", kept) + side // 2 * steps("columns", kept))
        for channels, kept in [(inputs, side), (outputs, layer.unpooled_side)]
    ]
    return sum(transforms) + 2 * side**2 * inputs * outputs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--network", choices=ESTIMATORS, default="conv28")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument(
        "--clock", choices=["wall", "cpu"], default="wall", help="cpu: for a busy machine"
    )
    options = parser.parse_args()
    device, clock = options.device, options.clock
    head = ["git", "-C", options.checkout, "rev-parse", "HEAD"]
    if subprocess.run(head, capture_output=True, text=True).stdout.strip() != AUTHOR_REVISION:
        parser.error(f"{options.checkout} is not a checkout of revision {AUTHOR_REVISION}")

    settings = Settings.parse(
        {"network": options.network, "estimator": ESTIMATORS[options.network]}
    )
    if not 0 < options.rounds < (limit := settings.train_size // settings.batch_size):
        parser.error(f"--rounds must be from 1 to {limit - 1}")
    set_precision(device, tf32_convolutions=True, tf32_products=False)
    learner = Learner(settings, device)
    steps = {"ours": our_step(learner), "authors": authors_step(options.checkout, settings, device)}
    # Our graph has its kernels by now. The authors' code does not ask for repeatable ones.
    torch.backends.cudnn.deterministic = False
    batches = Data(Cell({}), settings, device).training_batches(0)
    times = {name: [] for name in steps}
    for _, batch in zip(range(1 + options.rounds), batches, strict=False):
        for name, step in steps.items():
            times[name].append(seconds(lambda step=step, b=batch: step(*b), device, clock))
    ours, authors = (statistics.median(times[name][1:]) for name in steps)
    assert math.isfinite(learner.take_scores(1)[1])

    print(f"{settings.network} {settings.estimator}, batch {settings.batch_size}, float32")
    print(f"{device}, {torch.get_num_threads()} threads, torch {torch.__version__}, {clock} time")
    print(f"ours     {ours * 1e3:8.1f} ms a step (median of {options.rounds})")
    print(f"authors  {authors * 1e3:8.1f} ms: {authors / ours:.2f} times ours")
    rate = best_rate(device, clock)
    for label, as_executed in [("direct sums", False), ("our method", True)]:
        work = multiply_adds(learner, as_executed=as_executed)
        print(
            f"floor    {work / rate * 1e3:8.1f} ms by {label}: {work / 1e9:.1f} G multiply-adds "
            f"at {rate / 1e9:.0f} G a second; ours takes {ours * rate / work:.2f} times that"
        )


if __name__ == "__main__":
    main()
