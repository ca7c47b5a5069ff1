"""Small tables for the gate tests."""

import itertools

from ledger.gates import Row, Rules, Table, check, judge, select

NAN, INF = float("nan"), float("inf")
PAIR = {"a": 'cells(arm="a")', "b": 'cells(arm="b")'}


def grid(axes, params=None, **metrics):
    """A full grid. Each metric is a list in grid order."""
    rows = []
    for number, levels in enumerate(itertools.product(*axes.values())):
        rows.append(
            Row(
                (params or {}) | dict(zip(axes, levels, strict=True)),
                id="/".join(map(str, levels)),
                state="ok",
                metrics={name: values[number] for name, values in metrics.items()},
                revision="r1",
                wall_seconds=2.0,
                attempts=1,
            )
        )
    return Table(list(axes), list(metrics), rows)


def seeds(*values):
    return grid({"seed": range(len(values))}, x=values)


def arms(a, b):
    return grid({"arm": "ab", "seed": range(len(a))}, x=[*a, *b])


def ragged(*params, **metrics):
    axes = list(dict.fromkeys(key for cell in params for key in cell))
    rows = [
        Row(cell, str(number), "ok", {name: values[number] for name, values in metrics.items()})
        for number, cell in enumerate(params)
    ]
    return Table(axes, list(metrics), rows)


def unrun(table):
    return Table(table.axes, table.metrics, [Row(row.params) for row in table.rows], table.selected)


def problems(table, gate=None, let=None, rule=None, **earlier):
    rules = Rules("s", let or {}, {} if gate is None else {"g": gate}, {"v": rule} if rule else {})
    return check(rules, {name: unrun(t) for name, t in ({"s": table} | earlier).items()})


def judged(table, gate, let=None, **earlier):
    """The gate's result. It must also pass the check that comes before the results."""
    assert problems(table, gate, let, **earlier) == []
    return judge(Rules("s", let or {}, {"g": gate}), {"s": table} | earlier)["gates"][0]


def selected(table, value, order=(), where=None, per=(), **otherwise):
    rule = {"value": value, "where": where, "order": list(order), "per": list(per)} | otherwise
    let = {"t": "cells()"}
    assert problems(table, let=let, rule=rule) == []
    return select(Rules("s", let, {}, {"v": rule}), {"s": table})["v"]


def breaking(result):
    return [cell["id"] for cell in result["breaking"]]
