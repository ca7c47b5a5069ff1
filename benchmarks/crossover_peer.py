"""The peer's side of benchmarks/crossover.py, which runs this in the peer's own environment.

Arguments: checkout, network, method, batch size. Each line read is a number of steps to take;
each line written is the CPU and wall seconds that they took.
"""

import sys
import time
from unittest.mock import MagicMock

import jax

ALGORITHMS = {"bp": "backprop", "dp": "dualprop-lagr-ff"}


def main() -> None:
    checkout, network, method, size = sys.argv[1:]
    sys.path.insert(0, checkout)
    # The peer imports these for loading data and plotting; its steps use none of them.
    for name in ("tensorflow", "tensorflow_datasets", "seaborn", "matplotlib", "matplotlib.pylab"):
        sys.modules[name] = MagicMock()
    import src
    from src import training_utils as peer

    src.get_cifar10 = lambda *_: (None, None, None)
    peer.ref_grad_and_angle = peer.no_ref_grad_and_angle  # diagnostics off
    sys.argv[1:] = [
        f"--model={network}",
        f"--learning-algorithm={ALGORITHMS[method]}",
        "--alpha=0",
        "--beta=0.1",
        "--inference-sequence=fwK",
        "--inference-passes-nudged=16",
    ]
    from config.cli_config import config

    key = jax.random.PRNGKey(0)
    state = peer.create_train_state(
        key, config.model, config.image_dims, 0.001, 0.001, 0.001, 0.9, 5e-4, 130, 10, 120, 450
    )
    images = jax.random.normal(key, (int(size), 32, 32, 3))
    labels = jax.random.randint(key, (int(size),), 0, 10)
    batch = images, jax.nn.one_hot(labels, 10), labels, jax.random.split(key, int(size)), key, True
    step = peer.train_step if method == "dp" else peer.train_step_bp
    step = step.lower(state, *batch).compile()
    for line in sys.stdin:
        cpu, wall = time.process_time(), time.perf_counter()
        for _ in range(int(line)):
            state, _ = step(state, *batch)
        jax.block_until_ready(state)
        print(time.process_time() - cpu, time.perf_counter() - wall, flush=True)


if __name__ == "__main__":
    main()
