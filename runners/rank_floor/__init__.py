"""The rank-floor check: does a PLS rank of at least 2 keep the trajectory tests at their size?

A cell simulates one data set and analyses it under each floor, with the same permutations.
"""

from __future__ import annotations

from typing import Any

from threadpoolctl import ThreadpoolController

from ledger import Cell
from ledger.runners.rank_floor import population, trajectories
from ledger.runners.rank_floor.design import FLOORS, Unit
from ledger.runners.rank_floor.generator import simulate
from ledger.runners.rank_floor.selection import cross_validate

_THREAD_POOLS = ThreadpoolController()


def main(cell: Cell) -> dict[str, Any]:
    # The products are small. On a busy machine, threads that wait for each other cost tenfold.
    with _THREAD_POOLS.limit(limits=1):
        return _run_unit(cell)


def _run_unit(cell: Cell) -> dict[str, Any]:
    unit = Unit.parse(cell.params)
    has_reference = "reference" in cell.inputs
    source = (
        population.from_reference(cell.input("reference"))
        if has_reference
        else population.stand_in()
    )
    validation = cross_validate(simulate(unit, source))
    selected = {floor: validation.select(floor) for floor in FLOORS}

    ranks = {rank for rank, _ in selected.values()}
    orders = trajectories.draw_orders(unit.seed("rrpp"), unit.permutations)
    means = trajectories.permuted_means(validation.scores[:, : max(ranks)], orders)
    tests = {
        rank: trajectories.summarise(trajectories.compare(means[:, :, :rank])) for rank in ranks
    }
    arms = {
        f"floor_{floor}": {"rank": rank, "cv_auroc": cv_auroc, **tests[rank]}
        for floor, (rank, cv_auroc) in selected.items()
    }
    return {"population": "reference" if has_reference else "stand-in", **arms}
