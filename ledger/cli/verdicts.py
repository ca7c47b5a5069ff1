"""A verdict on the terminal. A clean one stays short."""

from __future__ import annotations

import shlex

from ledger import wording
from ledger.canonical import Json
from ledger.cli import output
from ledger.cli.output import Styled, bold, dim, say
from ledger.state.context import OF_THE_PROTOCOL
from ledger.state.phrases import comparison
from ledger.state.rows import choice
from ledger.wording import counted

_NAMED = 5
_UNDER_GATE = " " * 8
_DESCRIPTIVE_ROWS = 30


def show_verdict(report: Json, *, briefly: bool = False) -> None:
    """`briefly` is for a stage before the last; one that decides or stops the study stays whole."""
    verdict = report["verdict"]
    briefly = briefly and (
        report["reason"] is not None
        or (verdict in ("pass", "complete") and report["role"] != "confirmation")
    )
    name = f"{report['protocol']}/{report['stage']}"
    detail = report["outcome"] or report["reason"]
    say(
        bold(name),
        "  ",
        output.state(verdict, verdict.upper(), bold=True),
        f": {detail}" if detail else "",
        dim("" if report["role"] == "confirmation" else f"  ({report['role']})"),
        Styled("" if report["preregistered"] else "  NOT PREREGISTERED", "red", bold=True),
    )
    if not briefly:
        if report["question"]:
            say(report["question"])
        _completeness(report, name)
        _gates(report)
        _values(report["values"])
    _selections(report["selections"])
    if briefly:
        own = [each for each in report["caveats"] if each["kind"] not in OF_THE_PROTOCOL]
        _section("Caveats", [caveat["text"] for caveat in own])
    else:
        follows = [
            f"{each['stage']}: {each['verdict']}"
            + (f" ({each['outcome']})" if each["outcome"] else "")
            for each in report["follows"]
        ]
        _section("Follows", follows)
        _section("Limits", report["limits"])
        _section("Caveats", [caveat["text"] for caveat in report["caveats"]])
        _section("Notes", [note["text"] for note in report["notes"]])


def _completeness(report: Json, name: str) -> None:
    counts = report["counts"]
    found = ", ".join(f"{number:,} {state}" for state, number in counts.items() if number)
    say(dim(counted(report["cells"], "cell") + (f": {found}" if found else "")))
    if report["verdict"] != "incomplete":
        return
    if report["missing"] and (counts["queued"] < report["cells"] or not report["reason"]):
        names = [
            f"{wording.levels(cell['levels']) or wording.short(cell['id'])} ({cell['state']})"
            for cell in report["missing"]
        ]
        more = counts["queued"] + counts["failed"] - _NAMED
        say(f"Missing: {'; '.join(names[:_NAMED])}" + (f" and {more:,} more" if more > 0 else ""))
    if counts["failed"]:
        output.suggest(
            f'Requeue the failed ones with: ledger retry {shlex.quote(name)} --reason "REASON"'
        )
    if report["blind"]:
        say("This stage is blind: its values stay hidden until it is complete.")


def _gates(report: Json) -> None:
    if not report["gates"] or report["verdict"] == "blocked":
        return
    say()
    if report["provisional"] and any(gate["clauses"] for gate in report["gates"]):
        say(output.state("incomplete", "Provisional values, which decide nothing:"))
    for gate in report["gates"]:
        word = {True: "pass", False: "fail", None: "... "}[gate["passed"]]
        say("  ", output.state(word), "  ", bold(gate["name"]))
        lines = [(comparison(clause), clause["text"]) for clause in gate["clauses"]]
        if len(lines) <= 1:
            lines = [(comparison(gate), gate["expression"])]
        output.table(((values, dim(text)) for values, text in lines), indent=_UNDER_GATE)
        for line in _blame(gate) if gate["passed"] is False else ():
            say(_UNDER_GATE, line)


def _blame(gate: Json) -> list[str]:
    """Why a gate failed. Cells that break it in the same way share a line."""
    alike: dict[str, list[str]] = {}
    for cell in gate["breaking"][:_NAMED]:
        alike.setdefault(cell["why"], []).append(wording.levels(cell["levels"]))
    lines = [gate["reason"]] if gate["reason"] and gate["reason"] not in alike else []
    lines += [f"{'; '.join(names)}: {why}" for why, names in alike.items()]
    if gate["breaking_count"] > _NAMED:
        lines.append(f"and {counted(gate['breaking_count'] - _NAMED, 'more cell')}")
    return lines


def _values(values: list[Json]) -> None:
    """Values that stand on the same cells share a table."""
    if values:
        say("\n", bold("Descriptive"))
    alike: dict[tuple[str, ...], list[Json]] = {}
    for each in values:
        places = tuple(wording.levels(point["levels"]) for point in each["points"])
        alike.setdefault(places, []).append(each)
    for places, columns in alike.items():
        first, points = columns[0], columns[0]["points"][:_DESCRIPTIVE_ROWS]
        if places in ((), ("",)):
            singles = [
                (
                    each["name"],
                    wording.value(each["points"][0]["value"]) if places else each["reason"] or "",
                )
                for each in columns
            ]
            output.table(singles, indent="  ")
            continue
        rows = [
            [wording.value(point["levels"].get(axis, ""), None) for axis in first["axes"]]
            + [wording.value(each["points"][row]["value"]) for each in columns]
            for row, point in enumerate(points)
        ]
        output.table(rows, [*first["axes"], *(each["name"] for each in columns)], indent="  ")
        if first["count"] > len(points):
            say(dim(f"  and {counted(first['count'] - len(points), 'more row')}: see --json"))


def _selections(selections: dict[str, Json]) -> None:
    for name, selection in selections.items():
        say(bold(f"Selected {name}"), dim(f"  {wording.short(selection['id'])}"))
        rows = [
            (wording.levels(group["levels"]), choice(group), dim(group["why"]))
            for group in selection["groups"]
        ]
        output.table(rows, indent="  ")


def _section(title: str, lines: list[str]) -> None:
    if lines:
        say("\n", bold(title))
        for line in lines:
            say("  - ", line.replace("\n", "\n    "))
