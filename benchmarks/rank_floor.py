"""Times a rank-floor unit beside motco 0.10.0, on one thread, and checks that they agree.

    python -m venv motco-env && motco-env/bin/pip install motco==0.10.0
    python benchmarks/rank_floor.py motco-env/bin/python intersim_reference.npz

motco is under the GPL, so it runs in its own environment, through its public API. A round costs it
about half a minute. Times are CPU seconds, without imports or the setup that a process does once.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

REQUIRED_RATIO = 400
UNIT = {"strength": 0.05, "mode": "anchor", "effect": 0.0, "permutations": 999, "base_seed": 2026}


def cpu_seconds(work: Callable[[], object], repeats: int) -> float:
    work()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)


def motco_unit(reference_file: str, generator_seed: int, rrpp_seed: int) -> dict[str, Any]:
    """Runs in the peer's interpreter."""
    from motco import analysis, simulations

    reference = simulations.load_reference(reference_file)
    start = time.process_time()
    simulated = simulations.generate_semisynthetic_trajectory(
        simulations.SemiSyntheticTrajectoryParams(
            seed=generator_seed,
            p_dmp=0.1,
            group_stage_sizes=((11, 10, 28), (9, 10, 12)),
            **{f"delta_{block}": UNIT["strength"] for block in ("methyl", "expr", "protein")},
        ),
        reference=reference,
    )
    blocks = [
        analysis.OmicsBlock("methylation", simulated.methylation, "beta_to_mvalue"),
        analysis.OmicsBlock("expression", simulated.expression),
    ]
    dataset = analysis.TrajectoryDataset(
        blocks, simulated.metadata, "sample_id", "group", "stage", ["0", "1", "2"]
    )
    arms = {}
    for floor in (1, 2):
        settings = analysis.TrajectoryAnalysisParams(
            permutations=UNIT["permutations"], seed=rrpp_seed, min_components=floor
        )
        record = analysis.analyze_trajectories(dataset, settings).record
        p_values = {f"p_{name}": value for name, value in record["p_values"].items()}
        arms[f"floor_{floor}"] = {"rank": record["latent"]["selected_lv"], **p_values}
    return {"seconds": time.process_time() - start, "arms": arms}


def arithmetic_floor() -> dict[str, float]:
    """Seconds for what this method cannot avoid, each at the best rate that this core reaches."""
    import numpy as np

    rng = np.random.default_rng(0)
    square, product = rng.random((1024, 1024)), np.empty((1024, 1024))
    multiply_add = cpu_seconds(partial(np.matmul, square, square, out=product), 7) / 1024**3
    # 81 fits pass through the 80 x 498 data twice for their variances, and there and back for
    # each of 20 kernel products. The noise is 80 rows times two square factors.
    multiply_adds = 81 * 80 * 498 * (2 + 2 * 20) + 80 * (367**2 + 131**2)
    orders = np.tile(np.arange(80), (999, 1))
    return {
        f"{multiply_adds / 1e6:.0f} million multiply-adds": multiply_adds * multiply_add,
        "52,640 normal draws": cpu_seconds(partial(rng.standard_normal, (80, 658)), 21),
        "999 permutations": cpu_seconds(partial(rng.permuted, orders, axis=1, out=orders), 21),
    }


def compare(peer_python: str, reference: Path, rounds: int) -> bool:
    from ledger import Cell
    from ledger.runners import rank_floor
    from ledger.runners.rank_floor.design import Unit

    ratios, our_times, agreed = [], [], True
    for replicate in range(rounds):
        params = {**UNIT, "replicate": replicate}
        run = partial(rank_floor.main, Cell(params, inputs={"reference": reference}))
        seeds = [Unit.parse(params).seed(stream) for stream in ("generator", "rrpp")]
        command = [peer_python, __file__, "--as-peer", json.dumps([str(reference), *seeds])]

        before = cpu_seconds(run, 50)
        peer = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        our_times.append((before + cpu_seconds(run, 50)) / 2)
        ratios.append(peer["seconds"] / our_times[-1])

        ours = run()
        same = all(
            math.isclose(ours[arm][name], value)
            for arm, values in peer["arms"].items()
            for name, value in values.items()
        )
        agreed &= same
        print(
            f"replicate {replicate}: motco {peer['seconds']:.1f} s, "
            f"ledger {our_times[-1] * 1e3:.1f} ms, ratio {ratios[-1]:,.0f}; "
            f"ranks and p-values {'agree' if same else f'DIFFER: {peer} against {ours}'}"
        )

    parts = arithmetic_floor()
    floor = sum(parts.values())
    print("floor:", ", ".join(f"{name} {seconds * 1e3:.2f} ms" for name, seconds in parts.items()))
    print(f"a unit takes {statistics.median(our_times) / floor:.1f} times {floor * 1e3:.1f} ms")
    print(f"lowest ratio {min(ratios):,.0f}; required {REQUIRED_RATIO}")
    return agreed and min(ratios) >= REQUIRED_RATIO


def main() -> None:
    for library in ("OMP", "OPENBLAS", "MKL"):  # before NumPy loads, here and in the peer
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    if sys.argv[1:2] == ["--as-peer"]:
        print(json.dumps(motco_unit(*json.loads(sys.argv[2]))))
        return
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer_python", help="the Python of an environment with motco 0.10.0")
    parser.add_argument("reference", type=Path, help="intersim_reference.npz, from that package")
    parser.add_argument("--rounds", type=int, default=2, help="units to time (default: 2)")
    arguments = parser.parse_args()
    sys.exit(0 if compare(arguments.peer_python, arguments.reference, arguments.rounds) else 1)


if __name__ == "__main__":
    main()
