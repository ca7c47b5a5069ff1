"""A file's rows as the records of a stage's cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ledger import metrics
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.gates.reading import FACTS
from ledger.imports.matching import Matcher, no_column
from ledger.imports.needs import facts_read
from ledger.imports.options import ImportOptions
from ledger.imports.problems import Problems, on_lines
from ledger.imports.tables import Table, read_table
from ledger.imports.values import ValueReader
from ledger.protocol.faults import quote
from ledger.protocol.model import Stage
from ledger.wording import counted, listed

# Ours, and those of Optuna and Weights & Biases.
_FINISHED = {"ok", "nonfinite", "finished", "complete", "completed"}
_UNFINISHED = {"queued", "running", "waiting", "failed", "fail", "crashed", "killed", "pruned"}


@dataclass
class Results:
    records: dict[int, Json]
    """By the cell's index. Each has its `state`, `metrics` and `line`, and perhaps `facts`."""
    remarks: list[str]
    """What was left out or settled while reading, which the verdict must show."""
    unused: list[str]
    """The titles of the columns that the stage does not declare."""


def read_results(
    file: str, data: bytes, stage: Stage, cells: Sequence[Json], options: ImportOptions
) -> Results:
    """`cells` are the stage's cells' parameters, in order. Raises `Faults`, with lines."""
    for name in {*options.text} - {*stage.metrics}:
        known = listed(stage.metrics, 12)
        raise BadInput(f"--text {name}: the stage declares no such metric. It has: {known}.")
    problems = Problems(file)
    mentioned, decisive = facts_read(stage)
    parameters = dict.fromkeys(name for cell in cells for name in cell)
    wanted = list(dict.fromkeys([*parameters, *stage.metrics, "state", *sorted(mentioned)]))
    table = read_table(data, wanted, problems)
    matcher = Matcher(table, cells, options, problems)
    for name in stage.metrics:
        if name not in table.columns:
            raise no_column(table, name, "a declared metric", problems)
    for name in sorted(decisive - {"state", *table.columns}):
        raise no_column(table, name, "which a gate or a selection reads", problems)

    rows = matcher.rows_by_cell()
    has_states = "state" in table.columns and "state" not in parameters
    states = {row: _state(table, row, problems) if has_states else "ok" for row in rows.values()}
    finished = [row for row, state in states.items() if state in ("ok", "nonfinite")]
    facts = sorted(mentioned.intersection(table.columns) - {"state"})
    texts = {*options.text, *(name for name in facts if FACTS[name] == "text")}
    numeric = [name for name in [*stage.metrics, *facts] if name not in texts]
    numeric += [
        levels.name for levels in matcher.levels if float in map(type, levels.by_key.values())
    ]
    reader = ValueReader(table, numeric, options, problems)

    def by_row(names: Sequence[str], chosen: list[int]) -> dict[int, Json]:
        columns = {name: reader.column(name, chosen, as_text=name in texts) for name in names}
        return {row: {n: it[at] for n, it in columns.items()} for at, row in enumerate(chosen)}

    values = by_row(stage.metrics, finished)
    known_facts = by_row(facts, [row for row, state in states.items() if state])
    _check_facts(table, known_facts, problems)
    if "state" in decisive and not has_states and options.empty is None:
        _ask_about_empties(table, [n for n in stage.metrics if n not in texts], finished, problems)
    problems.raise_any()

    records = {}
    for index, row in sorted(rows.items()):
        if state := states[row]:
            found = values.get(row, {})
            state = metrics.record_state(found, stage.metrics) if state == "ok" else state
            records[index] = {"state": state, "metrics": found, "line": table.lines[row]}
            if stated := {name: it for name, it in known_facts[row].items() if it is not None}:
                records[index]["facts"] = stated
    if not records:
        fix = "Check the file and --stage."
        raise problems.fatal(table.header_line, "no row gives a result for this stage", fix)
    unfinished = [table.lines[row] for row, state in states.items() if not state]
    gaps = [table.lines[row] for row, found in values.items() if None in found.values()]
    noted = {
        "left out as undeclared": matcher.skipped,
        "left out, since their `state` says that they did not finish": unfinished,
        "with a metric that is not available": gaps,
    }
    remarks = [
        f"{counted(len(lines), 'row')} {what}: {on_lines(lines)}"
        for what, lines in noted.items()
        if lines
    ]
    return Results(records, remarks, table.unused)


def _state(table: Table, row: int, problems: Problems) -> str | None:
    """A record's state, or None for a run that gave no record: a crash concludes nothing."""
    raw = table.columns["state"][row]
    word = "" if raw is metrics.ABSENT else str(raw).strip().lower()
    if word in _FINISHED or word == "timeout":
        return word if word in ("nonfinite", "timeout") else "ok"
    if word not in _UNFINISHED:
        fix = "Write ok, timeout or failed. If the column means something else, rename it."
        message = f"`state` is {quote(word) if word else 'empty'}, so the run may not have finished"
        problems.add("unknown states", table.lines[row], message, fix)
    return None


def _check_facts(table: Table, facts: dict[int, Json], problems: Problems) -> None:
    for row, stated in facts.items():
        for name, item in stated.items():
            if item is not None and (FACTS[name] == "number") != (type(item) in (int, float)):
                message, fix = f"{quote(name)} is {quote(item)}", f"It takes {FACTS[name]} values."
                problems.add("such values", table.lines[row], message, fix)


def _ask_about_empties(table: Table, names: list[str], rows: list[int], problems: Problems) -> None:
    """pandas writes NaN as nothing, and a NaN, unlike a null, makes a cell `nonfinite`."""
    for name in names if table.delimiter else ():
        for row in rows:
            if not table.columns[name][row].strip():
                message = f"{quote(name)} is empty, and a gate or a selection reads `state`"
                fix = "Give --empty nan if such runs diverged, or --empty null if they are sound."
                problems.add("empty values", table.lines[row], message, fix)
