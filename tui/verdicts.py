"""A stage's gates as rows. Without a stored verdict, nothing here is green or says "pass"."""

from __future__ import annotations

import itertools

from ledger import wording
from ledger.canonical import Json
from ledger.state.phrases import comparison
from ledger.state.rows import choice
from ledger.tui import charts, symbols
from ledger.tui.text import BLANK, Line, Row, Span, columns, facts, heading, matches, paragraph

_INDENT: Line = [("    ", "")]
_LONGEST_LINE = 72
_POINTS = 24


def brief(report: Json, width: int, remark: str, roomy: bool) -> list[Row]:
    """A line or two for each gate, those that fail first."""
    rows = [row for row in _standing(report, width, remark) if roomy or row.line]
    gates = sorted(report["gates"], key=lambda gate: gate["passed"] is not False)
    table = [
        [[_mark(gate), (gate["name"], "bold")], _compared(gate) or _why(gate)] for gate in gates
    ]
    for gate, line in zip(gates, columns(table, width, most=width // 2), strict=True):
        rows.append(Row(line))
        deciding = (clause for clause in gate["clauses"] if clause["margin"] == gate["margin"])
        if roomy and (clause := next(deciding, None)):
            rows += _drawn(clause, width)[:1]
    return rows + _about(report, width)


def full(report: Json, width: int, remark: str, filter: str) -> list[Row]:
    rows = _standing(report, width, remark)
    for gate in report["gates"]:
        word = {True: "pass", False: "fail", None: ""}[gate["passed"]]
        if matches(filter, gate["name"], gate["expression"], word):
            rows += [*([BLANK] if rows[-1:] != [BLANK] else []), *_gate(gate, width)]
    for value in report["values"]:
        if matches(filter, value["name"], value["expression"]):
            rows += _descriptive(value, width, report["provisional"])
    return rows + _about(report, width)


def _standing(report: Json, width: int, remark: str) -> list[Row]:
    verdict = report["verdict"]
    if not report["provisional"]:
        outcome = f"  {report['outcome']}" if report["outcome"] else ""
        colour = symbols.LOOKS[verdict][1]
        rows = [Row([(f" {verdict.upper()} ", f"solid-{colour} bold"), (outcome, "bold")])]
    else:
        if verdict != "incomplete":
            word, text = verdict, f"No verdict: {report['reason'] or verdict}."
        elif report["blind"]:
            word, text = "blind", "No value is shown until the stage is complete."
        else:
            word, text = "provisional", f"The stage is incomplete: nothing is decided. {remark}"
        lead = [(f" {word.upper()} ", "solid-warn bold"), ("  ", "")]
        rows = paragraph(text.strip(), width, "warn", lead)
    if not report["preregistered"]:
        rows.append(Row([("NOT PREREGISTERED: these records were imported.", "bad bold")]))
    return [*rows, BLANK, *([] if report["gates"] else [Row([("It has no gates.", "muted")])])]


def _ink(result: Json) -> str:
    return {True: "good", False: "bad", None: "warn"}[result["passed"]]


def _mark(result: Json) -> Span:
    return {True: "✔ ", False: "✗ ", None: "? "}[result["passed"]], f"{_ink(result)} bold"


def _compared(result: Json) -> Line:
    if result["operator"] is None or not (text := comparison(result)):
        return []
    return [("so far " if result["passed"] is None else "", "warn"), (text, _ink(result))]


def _why(gate: Json) -> Line:
    if gate["passed"] is False and not gate["reason"] and gate["breaking_count"]:
        return [(f"broken by {wording.counted(gate['breaking_count'], 'cell')}", "bad")]
    return [(gate["reason"] or gate["expression"], "muted")]


def _drawn(clause: Json, width: int) -> list[Row]:
    room = max(min(width - 6, _LONGEST_LINE), 16)
    lines = charts.number_line(clause, room, _ink(clause), clause["passed"] is not None)
    return [Row(_INDENT + line) for line in lines]


def _gate(gate: Json, width: int) -> list[Row]:
    clauses = gate["clauses"]
    rows = [Row([_mark(gate), (gate["name"], "bold")])]
    rows += paragraph(gate["expression"], width, "muted", [("  ", "")])
    for clause in clauses:
        if len(clauses) > 1:
            rows += paragraph(clause["text"], width, "", [("  ", ""), _mark(clause)])
        remarks = [clause["levels"] and f"at {wording.levels(clause['levels'])}"]
        if interval := clause["interval"]:
            remarks.append(f"{100 * interval['level']:g}% t bound, n = {interval['n']:,}")
        if compared := _compared(clause):
            about = "; ".join(filter(None, remarks))
            rows.append(Row([*_INDENT, *compared, (f"  {about}", "muted")]))
        rows += _drawn(clause, width)
    if (more := gate.get("clause_count", 0) - len(clauses)) > 0:
        rows.append(Row([*_INDENT, (f"and {wording.counted(more, 'more clause')}", "muted")]))
    if gate["reason"]:
        rows += paragraph(gate["reason"], width, _ink(gate), _INDENT)
    return rows + _breaking(gate, width)


def _breaking(gate: Json, width: int) -> list[Row]:
    """Until there is a verdict, these are mostly cells that have yet to run, so few are listed."""
    cells = gate["breaking"][: 3 if gate["passed"] is None else None]
    rows = []
    for why, alike in itertools.groupby(cells, key=lambda cell: cell["why"]):
        rows += paragraph(why, width, "muted", _INDENT)
        rows += [
            Row(
                [*_INDENT, ("↳ ", _ink(gate)), (wording.levels(cell["levels"]) or "the cell", "")],
                (gate["name"], cell["id"]),
            )
            for cell in alike
        ]
    if more := gate["breaking_count"] - len(cells):
        rows.append(Row([(f"      and {wording.counted(more, 'more cell')}", "muted")]))
    return rows


def _descriptive(value: Json, width: int, provisional: bool) -> list[Row]:
    kind = "descriptive, so far" if provisional else "descriptive"
    rows = [BLANK, Row([(value["name"], "accent bold"), (f"  {kind}", "muted")])]
    points = value["points"][:_POINTS]
    pairs = [
        (wording.levels(point["levels"], value["axes"]), wording.value(point["value"]))
        for point in points
    ]
    rows += facts(pairs, width, "  ")
    if not points or value["count"] > len(points):
        rest = value["reason"] or f"and {value['count'] - len(points):,} more"
        rows += paragraph(rest, width, "muted", [("  ", "")])
    return rows


def _about(report: Json, width: int) -> list[Row]:
    sections = {
        "Selected": [
            f"{name} {wording.levels(group['levels'])}".strip()
            + f": {choice(group)} ({group['why']})"
            for name, selection in report["selections"].items()
            for group in selection["groups"]
        ],
        "Caveats": [caveat["text"] for caveat in report["caveats"]],
        "Follows": [
            f"{each['stage']}: {each['verdict']} {each['outcome'] or ''}"
            for each in report["follows"]
        ],
        "Limits": report["limits"],
        "Notes": [note["text"] for note in report["notes"]],
    }
    rows = []
    for title, texts in sections.items():
        rows += heading(title) if texts else []
        for text in texts:
            rows += paragraph(text, width, "", [("• ", "muted")])
    return rows
