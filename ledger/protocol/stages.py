"""Turn a stage's section into a Stage, and check what concerns that stage alone."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from ledger import limits
from ledger.canonical import Json
from ledger.gates.reading import FACTS
from ledger.protocol import invocation
from ledger.protocol.faults import Mistake, Report, Where, offer, quote
from ledger.protocol.model import Stage
from ledger.protocol.schema import SelectSection, StageSection
from ledger.protocol.settings import places, read_axes, read_params, read_value

_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_STRING_OR_GAP = re.compile(rf"({_STRING}|\\\S)|(?:\s|\\\n|#[^\n]*)+")
_NO_REASON = {"true", "false", "yes", "no", "on", "off", "ok", "reason", "todo", "tbd", "none"}

T = TypeVar("T")


def read_stage(name: str, section: StageSection, report: Report) -> Stage:
    where: Where = ("stages", name)
    metrics_from = None
    if section.metrics_from is not None:
        place = (*where, "metrics_from")
        metrics_from = invocation.read_metrics_from(
            section.metrics_from, section.metrics, place, report
        )
    blocks = [read_axes(b, (*where, "grid", i), report) for i, b in enumerate(section.grid)]
    stage = Stage(
        name=name,
        role=section.role,
        after=list(dict.fromkeys(section.after)),
        run=_attempt(invocation.read_run, section.run, (*where, "run"), report),
        command=_attempt(invocation.read_command, section.command, (*where, "command"), report),
        params=read_params(section.params, (*where, "params"), report),
        grid=[] if blocks == [[]] else blocks,
        seeds=read_axes(section.seeds, (*where, "seeds"), report),
        metrics=section.metrics,
        metrics_from=metrics_from,
        let=[[key, tidy(text)] for key, text in section.let.items()],
        gates=[[key, tidy(text)] for key, text in section.gates.items()],
        select={
            key: _selection(rule, (*where, "select", key), report)
            for key, rule in section.select.items()
        },
        outcomes=section.outcomes,
        opens=list(dict.fromkeys(section.opens)),
        holdout=section.holdout,
        reuse=section.reuse and " ".join(section.reuse.split()),
        blind=section.blind,
        together=list(dict.fromkeys(section.together)),
        gpus=section.gpus,
        wall_cap=section.wall_cap,
        retries=section.retries,
        max_failed=section.max_failed,
        reuse_process=section.reuse_process,
        views=[view.model_dump(exclude_defaults=True) for view in section.views],
    )
    check_name(name, "-_", where, report)
    if re.search(r"-imported(-\d+)?$", name):
        report.add(where, "names ending in `-imported` are kept for `ledger import`", "Rename it.")
    _check_runner_keys(section, where, report)
    _check_metrics(stage, report)
    _check_conclusions(stage, section, report)
    if keys_are_known(stage, report):
        invocation.check_placeholders(stage, report)
        _check_parameter_names(stage, report)
    return stage


def keys_are_known(stage: Stage, report: Report) -> bool:
    """Whether all that makes the stage's cells could be read."""
    return not any(report.lost("stages", stage.name, key) for key in ("params", "grid", "seeds"))


def tidy(expression: str) -> str:
    """An expression on one line, without comments, and with single spaces outside its strings."""

    def replacement(found: re.Match[str]) -> str:
        before, after = expression[found.start() - 1], expression[found.end() : found.end() + 1]
        return found[1] or ("" if before in "([" or after in ")]," else " ")

    return _STRING_OR_GAP.sub(replacement, expression).strip()


def check_name(name: str, marks: str, where: Where, report: Report) -> None:
    """Names become folders and command-line arguments, so they hold only letters and `marks`."""
    allowed = "".join(
        c if c in marks or c.isalnum() or unicodedata.category(c)[0] == "M" else "-" for c in name
    )
    usable = allowed.lstrip("-.")[: limits.NAME_CHARACTERS]
    if not name or usable != name:
        report.add(
            where,
            f"{quote(name)} cannot be a name: it takes up to {limits.NAME_CHARACTERS} letters, "
            f"digits and {' '.join(marks)}, and starts with a letter or digit",
            f"Try {quote(usable or 'main')}.",
        )


def _attempt(read: Callable[[Any], T], raw: Any, where: Where, report: Report) -> T | None:
    try:
        return None if raw is None else read(raw)
    except Mistake as mistake:
        report.add(where, mistake.message, mistake.suggestion)
        return None


def _selection(rule: SelectSection, where: Where, report: Report) -> Json:
    selection: Json = {
        "value": tidy(rule.value),
        "where": rule.where and tidy(rule.where),
        "order": [tidy(text) for text in rule.order],
        "per": list(dict.fromkeys(rule.per)),
    }
    if "otherwise" in rule.model_fields_set:
        selection["otherwise"] = read_value(rule.otherwise, (*where, "otherwise"), report)
        for place, mapping in places(selection["otherwise"], (*where, "otherwise")):
            if mapping.keys() == {"selected"}:
                report.add(place, "`otherwise` cannot be another selection", "Give a value.")
    return selection


def _check_runner_keys(section: StageSection, where: Where, report: Report) -> None:
    if section.run is not None and section.command is not None:
        report.add((*where, "command"), "a stage has `run` or `command`, not both", "Remove one.")
    elif section.run is None and section.command is None:
        if report.will_run and not report.lost(*where, "run"):
            report.add(
                where,
                f"stage {quote(where[-1])} has nothing to run",
                "Add `run: module:function` or `command: PROGRAM ...`.",
            )
    elif section.run is not None and section.metrics_from is not None:
        report.add(
            (*where, "metrics_from"),
            "`metrics_from` is for commands; a Python runner returns its metrics",
            "Remove it.",
        )


def _check_metrics(stage: Stage, report: Report) -> None:
    parameters = {*stage.params, *stage.axes}
    seen: Counter[str] = Counter()
    for index, metric in enumerate(stage.metrics):
        where = ("stages", stage.name, "metrics", index)
        seen[metric] += 1
        if seen[metric] == 2:
            report.add(where, f"the metric {quote(metric)} is declared twice", "Remove one.")
        elif "," in metric or ";" in metric:
            report.add(where, f"{quote(metric)} is read as one metric", "Write a list: [a, b].")
        elif "" in metric.split("."):
            report.add(where, f"the metric {quote(metric)} has a stray dot", "Remove it.")
        elif metric in FACTS or metric in parameters:
            kind = "a parameter" if metric in parameters else "a value that the ledger records"
            report.add(
                where,
                f"the metric {quote(metric)} has the name of {kind}, so gates could mean either",
                f"Rename the metric, such as to {quote('measured_' + metric)}.",
            )


def _check_conclusions(stage: Stage, section: StageSection, report: Report) -> None:
    where = ("stages", stage.name)
    verdicts = ["pass", "fail"] if stage.gates else ["complete"]
    for key in stage.outcomes:
        if key not in verdicts and not report.lost(*where, "gates"):
            kind = "with" if stage.gates else "without"
            message = f"{quote(key)} is not a verdict of a stage {kind} gates"
            report.add((*where, "outcomes", key), message, offer(key, verdicts))
    if "" in section.gates:
        report.add((*where, "gates", ""), "a gate has no name", "Name it.")
    reason = stage.reuse
    if reason and (reason.lower().strip(".") in _NO_REASON or sum(map(str.isalpha, reason)) < 3):
        report.add(
            (*where, "reuse"),
            f"`reuse` takes a reason, but has {quote(reason)}",
            "Say why used seeds or a used holdout are acceptable: it is shown with the verdict.",
        )


def _check_parameter_names(stage: Stage, report: Report) -> None:
    where = ("stages", stage.name)
    parameters = dict.fromkeys([*stage.axes, *stage.params])
    if isinstance(stage.params.get("seed"), list):
        message = "`params` are never expanded, so each cell would get the whole list of seeds"
        report.add((*where, "params", "seed"), message, "Move `seed` under `seeds`.")
    for index, key in enumerate(stage.together):
        if key not in parameters:
            message = f"`together` names {quote(key)}, which is not a parameter or seed"
            report.add((*where, "together", index), message, offer(key, parameters))
    if report.lost(*where, "metrics"):
        return
    values = dict.fromkeys([*stage.metrics, *parameters, "wall_seconds"])
    for index, view in enumerate(stage.views):
        for key in ("x", "y", "color", "facet"):
            known = values if key in ("x", "y") else parameters
            if key in view and view[key] not in known:
                kind = "a declared metric or a parameter" if known is values else "a parameter"
                message = f"the view's `{key}` names {quote(view[key])}, which is not {kind}"
                report.add((*where, "views", index, key), message, offer(view[key], known))
