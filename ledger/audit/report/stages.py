"""All that the report says of one stage. A blind stage's results are withheld here, once."""

from __future__ import annotations

from functools import cached_property

from ledger import gates
from ledger.audit.attempts import Attempts
from ledger.audit.evidence import Evidence
from ledger.audit.report.completeness import matrix
from ledger.audit.report.curves import learning_curves
from ledger.audit.report.design import Design
from ledger.audit.report.gate_plots import clause_plot
from ledger.audit.report.results import Results, descriptive, results
from ledger.audit.report.views import view_chart
from ledger.canonical import Json
from ledger.protocol.planned import rules
from ledger.state.outline import FrozenStage
from ledger.state.report import verdict_report

_MOST_PLOTS = 8  # for one gate


class ShownStage:
    def __init__(self, evidence: Evidence, stage: FrozenStage, attempts: Attempts) -> None:
        self._evidence = evidence
        self.frozen = stage
        self.anchor = f"stage-{stage.seq}"
        self.report = verdict_report(evidence.outline, stage, evidence.cells)
        self.design = Design(evidence.cells(stage))
        self.attempts = attempts
        self.records = sum(cell.metrics is not None for cell in self.design.cells)
        self._shows_results = bool(self.records) and not stage.hidden

    @cached_property
    def gates(self) -> list[Json]:
        sentences = gates.describe(rules(self.frozen.spec))
        found = []
        for gate in self.report["gates"]:
            clauses = [clause | {"plot": None} for clause in gate["clauses"]]
            for clause in sorted(clauses, key=lambda each: bool(each["passed"]))[:_MOST_PLOTS]:
                clause["plot"] = clause_plot(clause, self.design)
            found.append(gate | {"clauses": clauses, "sentence": sentences[gate["name"]]})
        return found

    @cached_property
    def matrix(self) -> Json | None:
        return matrix(self.design) if self.design.cells else None

    @cached_property
    def results(self) -> Results | None:
        return results(self.design) if self._shows_results else None

    @cached_property
    def descriptive(self) -> list[tuple[Results, list[Json]]]:
        return descriptive(self.design, self.report["values"])

    @cached_property
    def views(self) -> list[Json]:
        declared = self.frozen.spec.views if self._shows_results else []
        return [view_chart(self.design, view) for view in declared]

    @cached_property
    def curves(self) -> Json:
        claims = {} if self.frozen.hidden else self.attempts.curves
        return learning_curves(self._evidence, self.design, claims)


def shown_stages(evidence: Evidence) -> list[ShownStage]:
    """The stage that the export is named for, then the lineage's others in their order."""
    main = evidence.outline.named(evidence.name)[-1]
    stages = sorted(evidence.outline.shown_stages, key=lambda stage: stage is not main)
    attempts = evidence.attempts()
    return [ShownStage(evidence, stage, attempts[stage.seq]) for stage in stages]
