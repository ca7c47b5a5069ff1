"""From a file's tree to a Protocol, through every check that needs no other file."""

from __future__ import annotations

import os
from dataclasses import replace

from ledger import gates, limits
from ledger.gates.table import Table
from ledger.protocol import cells, grids
from ledger.protocol.faults import Report, quote
from ledger.protocol.links import check_links
from ledger.protocol.model import Input, Protocol, Stage
from ledger.protocol.planned import planned_table, rules
from ledger.protocol.schema import ProtocolSection
from ledger.protocol.sections import read_sections
from ledger.protocol.settings import check_reserved_keys
from ledger.protocol.stages import check_name, keys_are_known, read_stage
from ledger.protocol.tree import Node

_KINDS = {"gates": "gate", "let": "value", "select": "selection"}


def build(root: Node, report: Report) -> Protocol:
    """The protocol, or as much of it as could be read if `report` has gained faults."""
    check_reserved_keys(root.data(), report)
    section = read_sections(root, report)
    _check_heading(section, report)
    stages = {}
    for name, written in section.stages.items():
        stage = read_stage(name, written, report)
        stages[name] = replace(stage, reads=gates.stages_read(rules(stage)))
    protocol = Protocol(
        name=section.name,
        stages=stages,
        question=" ".join(section.question.split()),
        document=section.document,
        limits=[" ".join(limit.split()) for limit in section.limits],
        cites={name: cite.model_dump(exclude_none=True) for name, cite in section.cites.items()},
        follows=section.follows,
        code=section.code,
        inputs={
            name: Input(os.path.expanduser(entry.path), entry.sealed)
            for name, entry in section.inputs.items()
        },
    )
    sound = _check_cells(protocol, report)
    check_links(protocol, sound, report)
    _check_expressions(protocol, sound, report)
    return protocol


def _check_heading(section: ProtocolSection, report: Report) -> None:
    if section.name:
        check_name(section.name, "-_.", ("name",), report)
    elif not report.lost("name"):
        report.add(("name",), "the protocol has no `name`", "Add one, such as `name: my-study`.")
    if not section.stages and not report.lost("stages"):
        suggestion = "Add `stages`, and beneath it a named stage with `run` or `command`."
        report.add(("stages",), "the protocol has no stages", suggestion)
    if section.follows == section.name:
        suggestion = "Give this protocol a new name, and name the earlier one here."
        report.add(("follows",), "a protocol cannot follow itself", suggestion)
    elif section.follows is not None:
        check_name(section.follows, "-_.", ("follows",), report)
    for name in section.inputs:
        check_name(name, "-_.", ("inputs", name), report)


def _check_cells(protocol: Protocol, report: Report) -> set[str]:
    """The stages whose cells are known and within the limits."""
    sound, room = set(), limits.CELLS
    for stage in protocol.stages.values():
        if keys_are_known(stage, report) and grids.check_size(stage, room, report):
            room -= cells.count(stage)
            grids.check_repeats(stage, report)
            sound.add(stage.name)
    return sound


def _check_expressions(protocol: Protocol, sound: set[str], report: Report) -> None:
    read = {name for stage in protocol.stages.values() for name in stage.reads}
    tables: dict[str, Table] = {}
    unknown: set[str] = set()
    for name, stage in protocol.stages.items():
        has_rules = bool(stage.let or stage.gates or stage.select)
        if name not in sound or report.lost("stages", name, "metrics"):
            unknown.add(name)
            continue
        # A stage that no expression reads is there only to be suggested by name.
        tables[name] = planned_table(stage) if has_rules or name in read else Table([], [], [])
        if has_rules and unknown.isdisjoint(stage.reads):
            _report_problems(stage, tables, report)


def _report_problems(stage: Stage, tables: dict[str, Table], report: Report) -> None:
    for problem in gates.check(rules(stage), tables):
        kind, name = problem.path[:2]
        message = f"{_KINDS[str(kind)]} {quote(name)}: {problem.message}"
        report.add(("stages", stage.name, *problem.path), message, problem.suggestion)
