"""Markdown tables to paste into a paper: each stage's gates and results."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ledger import wording
from ledger.audit.report.stages import ShownStage
from ledger.state.phrases import comparison
from ledger.state.rows import choice

# An underscore within a word and a `<` before a space or `=` mean nothing in Markdown.
_ACTIVE = re.compile(r"[\\`*\[\]|&~$^@{]|<(?![ =])|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])")


def _text(text: str) -> str:
    """Users' text, for anywhere but the start of a line."""
    return _ACTIVE.sub(r"\\\g<0>", " ".join(wording.printable(text).split()))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [list(map(_text, header)), ["---"] * len(header), *(map(_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(stages: list[ShownStage], receipt: str) -> str:
    blocks = [block for stage in stages for block in _blocks(stage)]
    return "\n\n".join([*blocks, f"Ledger receipt: `{receipt}`"]) + "\n"


def _blocks(stage: ShownStage) -> Iterator[str]:
    report = stage.report
    detail = report["outcome"] or report["reason"]
    yield _text(
        f"## {stage.frozen.name}: {report['verdict']}"
        + (f" ({detail})" if detail else "")
        + ("" if report["preregistered"] else ", NOT PREREGISTERED")
    )
    status = f"Role: {report['role']}. Records: {stage.records:,} of {report['cells']:,}."
    if report["blind"]:
        status += " The stage is blind: its values stay hidden until it is complete."
    elif report["provisional"] and stage.records:
        status += " The values are provisional and decide nothing."
    yield status
    if report["gates"]:
        words = {True: "pass", False: "fail", None: "undecided"}
        rows = [
            (
                gate["name"],
                gate["expression"],
                gate["reason"] or comparison(gate),
                words[gate["passed"]],
            )
            for gate in report["gates"]
        ]
        yield _table(["Gate", "Rule", "Value", "Result"], rows)
    if (results := stage.results) and results.columns:
        yield _table([*results.axes, *results.columns], [a + b for a, b in results.rows])
        if results.caption:
            yield _text(results.caption)
    for table, values in stage.descriptive:
        yield _table([*table.axes, *table.columns], [a + b for a, b in table.rows])
        cut = any(each["count"] > len(each["points"]) for each in values)
        yield "Descriptive values, which no gate uses." + " Only the first are listed." * cut
    for name, selection in report["selections"].items():
        rows_chosen = [(wording.levels(g["levels"]), choice(g)) for g in selection["groups"]]
        chosen = (f"{value} for {levels}" if levels else value for levels, value in rows_chosen)
        yield _text(f"Selected {name}: {'; '.join(chosen)}.")
    if report["limits"]:
        yield _text(f"Limits: {' '.join(report['limits'])}")
    if report["caveats"]:
        texts = (caveat["text"].removesuffix(".") for caveat in report["caveats"])
        yield _text(f"Caveats: {'. '.join(texts)}.")
