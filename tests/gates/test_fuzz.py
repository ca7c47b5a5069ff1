"""Seeded random expressions over awkward data. FUZZ_ROUNDS lengthens the run."""

import os
import random

import pytest
from gates.gate_tables import INF, NAN, PAIR, grid, unrun

from ledger.canonical import dumps, loads
from ledger.gates import Rules, check, describe, judge, select, stages_read

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1200"))
USUAL = [0, 1, 2, -3, 0.5, 72.35]
AWKWARD = [*USUAL, NAN, INF, None, -0.0, 1.7e308, 5e-324, 10**400, True, False, "a", [1], {"k": 1}]
NUMBERS = ["a.x", "b.x", "b.y", "cells().x", "cells().seed", "last_finite(a.y)", "0", "2", "0.5"]
TRUTHS = ["true", "a.y", 'cells().state == "ok"', 'cells().arm != "a"', "same(cells().revision)"]
NUMBER_FORMS = [
    *(f"(N {op} N)" for op in ["+", "-", "*", "/", "//", "%", "**"]),
    *(f"{name}(N)" for name in ["-", "abs", "sqrt", "available", "available", "count"]),
    *(f"{name}(NB)" for name in ["sum", "mean", "median", "std", "min", "max"]),
    *["lower_bound(N, 0.9B)", "upper_bound(N, 0.9, sides=2)", "(N if T else N)", "sum(TB)"],
]
TRUTH_FORMS = [
    *(f"(N {op} N)" for op in ["<", "<=", ">", ">=", "==", "!="]),
    *["(T and T)", "(T or T or T)", "(not T)", "(T if T else T)", "(N < N < N)", "available(T)"],
    *["all(TB)", "any(TB)", "same(NB)", "finite(N)", "(N in [1, N])", "(min(NB) >= N)"],
]
NOISE = [*"()[]{}.,:=*#\"'\\\n\0é\ud800", "lambda", "None", "__class__", "1e9", "**", " if ", "f'"]


def expression(rng, form, depth):
    def filled(mark):
        if mark == "B":
            return rng.choice(["", "", ', by=["arm"]', ', by="seed"'])
        if mark not in "NT":
            return mark
        if depth == 0 or rng.random() < 0.2:
            return rng.choice(NUMBERS if mark == "N" else TRUTHS)
        return expression(rng, rng.choice(NUMBER_FORMS if mark == "N" else TRUTH_FORMS), depth - 1)

    return "".join(map(filled, form))


def table(rng):
    pool = rng.choice([USUAL, [*USUAL, NAN], [NAN, 1], AWKWARD])
    axes = {"arm": "ab", "seed": range(3)}
    return grid(axes, x=rng.choices(pool, k=6), y=rng.choices([*pool, True, False], k=6))


def test_checked_rules_give_a_result_that_explains_itself():
    rng, outcomes = random.Random(0), set()
    for _ in range(ROUNDS):
        gate = expression(rng, rng.choice(["all(T)", "any(T)", "not all(T)"]), rng.randint(1, 4))
        value, where, key = (expression(rng, form, 2) for form in "NTN")
        rule = {"value": value, "where": where, "order": [key], "per": []}
        rules, tables = Rules("s", PAIR | {"d": key}, {"g": gate}, {"v": rule}), {"s": table(rng)}
        results = [judge(rules, tables), select(rules, tables)]
        assert dumps(loads(dumps(results))) == dumps(results)
        if check(Rules("s", PAIR, {"g": gate}), {"s": unrun(tables["s"])}):
            continue
        result = results[0]["gates"][0]
        outcomes.add((result["passed"], result["reason"] is None))
        assert result["clauses"], f"the check let a fault through: {gate}"
        assert result["passed"] in [clause["passed"] for clause in result["clauses"]], gate
        if result["passed"]:
            assert not result["breaking"] and (result["margin"] or 0) >= 0, gate
        elif result["reason"]:
            assert result["breaking"], gate
    assert outcomes == {(True, True), (False, True), (False, False)}


def test_mistyped_expressions_give_problems_not_tracebacks():
    rng, refused = random.Random(1), 0
    for _ in range(ROUNDS):
        text = expression(rng, "all(T)", 2)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice([*NOISE, "", "", ""]) + text[at + rng.randint(0, 3) :]
        rules, tables = Rules("s", PAIR, {"g": text}), {"s": table(rng)}
        refused += bool(check(rules, {"s": unrun(tables["s"])}))
        dumps([judge(rules, tables), describe(rules), stages_read(rules)])
    assert refused > ROUNDS / 2


@pytest.mark.parametrize(
    "gate",
    [
        "open({path!r}, 'w')",
        "__import__('pathlib').Path({path!r}).touch()",
        "(lambda: open({path!r}, 'w'))()",
        "[open({path!r}, 'w') for _ in [1]]",
        "cells(seed=open({path!r}, 'w')).x > 0",
        "cells().__class__.__init__.__globals__",
        "cells().source.table",
    ],
)
def test_python_code_is_refused_and_never_run(gate, tmp_path):
    rules = Rules("s", {}, {"g": gate.format(path=str(tmp_path / "made"))})
    tables = {"s": table(random.Random(0))}
    assert check(rules, tables)
    assert not judge(rules, tables)["gates"][0]["passed"]
    assert not list(tmp_path.iterdir())
