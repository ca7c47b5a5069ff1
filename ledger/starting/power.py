"""How often a stage's gates would pass, judged on simulated results by the real interpreter."""

from __future__ import annotations

import math
import random
import re
from dataclasses import dataclass, field

from ledger import canonical, gates, wording
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.protocol import cells, planned
from ledger.protocol.model import Protocol, Stage

_ROUNDS = 1_000
_FEWEST_ROUNDS = 20
_SIMULATED_CELLS = 500_000  # in all rounds together, so that a large stage takes fewer


@dataclass(frozen=True)
class Assumptions:
    """One metric is normal around `baseline`, plus each effect on the cells that it names."""

    spread: float
    effects: list[str] = field(default_factory=list)
    """Each is `SIZE`, or `KEY=LEVEL[,KEY=LEVEL]:SIZE`."""
    metric: str | None = None
    baseline: float = 0.0
    correlation: float = 0.0
    """Between cells that share their seeds."""
    stage: str | None = None


def estimate(protocol: Protocol, assumed: Assumptions) -> Json:
    stage = _stage(protocol, assumed.stage)
    metric = _metric(stage, assumed.metric)
    tables = {name: planned.planned_table(protocol.stages[name]) for name in stage.reads}
    table = tables[stage.name] = planned.planned_table(stage)
    effects = [_effect(stage, table, text) for text in assumed.effects]
    shifts = [
        sum(size for where, size in effects if _matches(row.params, where)) for row in table.rows
    ]
    seed_keys = list(cells.seed_levels(stage))
    seeds = [canonical.dumps([row.params.get(key) for key in seed_keys]) for row in table.rows]
    for row in table.rows:
        row.state, row.attempts = "ok", 1
        row.revision = row.environment = row.device = "the same"

    def judged(values: list[float]) -> list[Json]:
        for row, value in zip(table.rows, values, strict=True):
            row.metrics = dict.fromkeys(stage.metrics) | {metric: value}
        results: list[Json] = gates.judge(planned.rules(stage), tables)["gates"]
        return results

    rounds = max(min(_ROUNDS, _SIMULATED_CELLS // len(table.rows)), _FEWEST_ROUNDS)
    shared, own = (
        assumed.spread * math.sqrt(v) for v in (assumed.correlation, 1 - assumed.correlation)
    )
    generator = random.Random(0)
    passes: dict[str, list[list[bool]]] = {"with_effect": [], "without": []}
    computable = [False] * len(stage.gates)
    for _ in range(rounds):
        of_seed = {seed: generator.gauss(assumed.baseline, shared) for seed in dict.fromkeys(seeds)}
        null = [of_seed[seed] + generator.gauss(0, own) for seed in seeds]
        shifted = [value + shift for value, shift in zip(null, shifts, strict=True)]
        for case, values in (("with_effect", shifted), ("without", null)):
            results = judged(values)
            passes[case].append([result["passed"] for result in results])
            computable = [
                was or not now["reason"] for was, now in zip(computable, results, strict=True)
            ]

    def shares(positions: list[int]) -> Json:
        return {
            case: sum(all(one[p] for p in positions) for one in found) / rounds
            if positions
            else None
            for case, found in passes.items()
        }

    return {
        "stage": stage.name,
        "metric": metric,
        "rounds": rounds,
        "baseline": assumed.baseline,
        "effects": [{"where": where, "size": size} for where, size in effects],
        # A gate on another metric, on wall time or on an earlier stage has nothing to read.
        "gates": {name: shares([p] * computable[p]) for p, (name, _) in enumerate(stage.gates)},
        "together": shares([p for p, can in enumerate(computable) if can]),
    }


def _stage(protocol: Protocol, name: str | None) -> Stage:
    gated = {stage.name: stage for stage in protocol.stages.values() if stage.gates}
    if not gated or (name is not None and name not in gated):
        raise BadInput(
            f"Choose a stage that has gates with --stage: {', '.join(gated) or 'none has'}."
        )
    return gated[name or list(gated)[-1]]


def _metric(stage: Stage, name: str | None) -> str:
    words = " ".join(expression for _, expression in [*stage.let, *stage.gates])
    read = [each for each in stage.metrics if re.search(rf"\b{re.escape(each)}\b", words)]
    if name in stage.metrics or (name is None and len(read) == 1):
        return name or read[0]
    choices = ", ".join(read or stage.metrics)
    raise BadInput(f"Say which metric of {stage.name} to simulate, with --metric: {choices}.")


def _matches(params: Json, where: Json) -> bool:
    return all(key in params and gates.same_level(params[key], where[key]) for key in where)


def _effect(stage: Stage, table: gates.Table, text: str) -> tuple[Json, float]:
    named, _, size = text.rpartition(":")
    try:
        number = float(size)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise BadInput(f"--effect {text}: give SIZE, or KEY=LEVEL:SIZE, such as arm=dropout:1.5.")
    spelled = {
        axis: {
            wording.value(row.params[axis], None): row.params[axis]
            for row in table.rows
            if axis in row.params
        }
        for axis in stage.axes
    }
    if not named:  # plain only for a single comparison: it falls on the second level
        compared = [a for a in spelled if len(spelled[a]) > 1 and a not in cells.seed_levels(stage)]
        if not compared:
            return {}, number
        if len(compared) == 1 and len(spelled[compared[0]]) == 2:
            return {compared[0]: list(spelled[compared[0]].values())[1]}, number
        example = f"{compared[0]}={list(spelled[compared[0]])[-1]}:{size}"
        raise BadInput(f"--effect {text}: say which cells it falls on, as in --effect {example}")
    where = {}
    for key, _, level in (pair.strip().partition("=") for pair in named.split(",")):
        if level not in spelled.get(key, ()):
            known = wording.listed(list(spelled.get(key, spelled)), 10)
            raise BadInput(f"--effect {text}: no cell has {key}={level}. There are: {known}.")
        where[key] = spelled[key][level]
    return where, number
