"""A clause of a gate as rows of points and intervals against its threshold."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from ledger import wording
from ledger.audit.report.design import Design, computed, levels
from ledger.audit.report.scales import Scale, number
from ledger.canonical import Json

_ORDERS = ("<", "<=", ">", ">=")
_ROW_FOR_EACH = 12  # points up to which each seed gets a row of its own
_KEEP_THE_UNIT = ("mean", "median", "min", "max", "lower_bound", "upper_bound")


def clause_plot(clause: Json, design: Design) -> Json | None:
    """None where there is no order to show. An undecided clause marks nothing as passed."""
    if clause["operator"] not in _ORDERS:
        return None
    decided, seeds, let = clause["passed"] is not None, design.seeds, dict(design.stage.spec.let)
    points = [point | {"levels": design.brief(point["levels"])} for point in clause["points"]]
    judged = any(point["threshold"] is not None for point in points)
    if judged:
        rows = _rows(points, () if clause["interval"] else seeds)
        for row in rows:
            if row["points"][0]["levels"] == design.brief(clause["levels"]):
                row["interval"] = row["interval"] or clause["interval"]
    else:
        truths = any(isinstance(point["value"], bool) for point in points)
        rows = _rows(points, seeds) if not truths and _keeps_the_unit(clause["text"], let) else []
        name = "mean and bound" if clause["interval"] else "result"
        rows.append({"label": name, "points": [clause], "interval": clause["interval"]})
    shown = [point for row in rows for point in row["points"]]
    ends = [(row["interval"] or {}).get(key) for row in rows for key in ("mean", "lower", "upper")]
    values = _numbers([point["value"] for point in shown])
    thresholds = _numbers([point["threshold"] for point in shown])
    if not values or not thresholds:
        return None
    scale = Scale([*values, *thresholds, *_numbers(ends)])
    common = thresholds[0] if len(set(thresholds)) == 1 else None
    listed = len(shown) - (not judged)
    return {
        "rows": [_placed(row, scale, common, decided) for row in rows],
        "ticks": scale.ticks(),
        "above": clause["operator"] in (">", ">="),
        "decided": decided,
        "intervals": next((row["interval"] for row in rows if row["interval"]), None),
        "listed": listed if 0 < listed < clause["count"] else None,
    }


def _numbers(items: list[Any]) -> list[float]:
    return [found for item in items if (found := number(item)) is not None]


def _keeps_the_unit(text: str, let: dict[str, str]) -> bool:
    """Whether a reducer's operands belong on its axis, as a mean's do and a count's do not."""
    try:
        tree = ast.parse(let.get(text, text), mode="eval").body
    except (SyntaxError, ValueError):  # a long clause is clipped
        return False
    match tree:
        case ast.Name(name):
            return name in let and _keeps_the_unit(name, let)
        case ast.UnaryOp(ast.Not(), inner):
            return _keeps_the_unit(ast.unparse(inner), let)
        case ast.Compare(left, _, [right]):
            sides = [side for side in (left, right) if isinstance(side, (ast.Call, ast.Name))]
            return bool(sides) and _keeps_the_unit(ast.unparse(sides[0]), let)
        case ast.Call(ast.Name(name)):
            return name in _KEEP_THE_UNIT
    return False


def _rows(points: list[Json], seeds: Sequence[str]) -> list[Json]:
    """Seeds share a row, unless they are few or each has its own threshold."""
    rows: dict[tuple[str, str], Json] = {}
    apart = len(points) <= _ROW_FOR_EACH
    apart |= len({repr(point["threshold"]) for point in points}) > _ROW_FOR_EACH
    for point in points:
        axes = [axis for axis in point["levels"] if apart or axis not in seeds]
        label = levels(point["levels"], axes) or ("value" if apart else "each seed")
        key = wording.levels(point["levels"], axes), repr(point["threshold"])
        row = rows.setdefault(key, {"label": label, "points": [], "interval": None})
        row["points"].append(point)
        row["interval"] = point.get("interval")
    return list(rows.values())


def _placed(row: Json, scale: Scale, common: float | None, decided: bool) -> Json:
    points, interval = row["points"], row["interval"]
    threshold = number(points[0]["threshold"]) if common is None else common
    marks, unusable = [], []
    for position, point in enumerate(points):
        if (value := number(point["value"])) is None:
            unusable.append(computed(point["value"]))
            continue
        marks.append(
            {
                "x": scale.at(value),
                "y": 50 if len(points) == 1 else round(25 + 50 * position / (len(points) - 1)),
                "passed": point["passed"] if decided else None,
                "title": f"{levels(point['levels'])} {wording.value(point['value'], None)}".strip(),
            }
        )
    usable = [point["value"] for point in points if number(point["value"]) is not None]
    extremes = [min(usable), max(usable)] if usable else []
    span = " to ".join(dict.fromkeys(_rounded(value, threshold) for value in extremes))
    return {
        "label": row["label"],
        "marks": marks,
        "threshold": None if threshold is None else scale.at(threshold),
        "interval": _bar(interval, scale) if interval else None,
        "text": ", ".join(filter(None, [span, *dict.fromkeys(unusable)])),
        "spoilt": bool(unusable),
    }


def _rounded(value: float, threshold: float | None) -> str:
    """Four digits, or all of them where four would make a near miss look like a tie."""
    tie = threshold is not None and wording.value(float(value), 4) == wording.value(threshold, 4)
    return wording.value(value, None if tie else 4)


def _bar(interval: Json, scale: Scale) -> Json | None:
    centre, lower, upper = (number(interval[key]) for key in ("mean", "lower", "upper"))
    if centre is None:
        return None
    return {
        "mean": scale.at(centre),
        "start": scale.at(centre if lower is None else lower),
        "end": scale.at(centre if upper is None else upper),
        "title": f"mean {wording.value(centre)}, n = {interval['n']:,}",
    }
