"""report.html: one page with no script, which loads nothing."""

from __future__ import annotations

import base64
import functools
import hashlib
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from ledger import wording
from ledger.audit.evidence import Evidence
from ledger.audit.report import design, history
from ledger.audit.report.stages import ShownStage
from ledger.state import phrases, rows


def _printable(item: Any) -> Any:
    return wording.printable(item) if type(item) is str else item


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ledger.audit.report"),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "choice": rows.choice,
        "clipped": design.clipped,
        "comparison": phrases.comparison,
        "computed": design.computed,
        "counted": wording.counted,
        "duration": wording.duration,
        "grouped": "{:,}".format,
        "levels": design.levels,
        "listed": wording.listed,
        "moment": wording.moment,
        "revision": rows.revision,
        "short": wording.short,
        "size": wording.size,
        "summary": rows.summary,
        "value": wording.value,
    }
    return environment


def page(evidence: Evidence, stages: list[ShownStage]) -> str:
    style = (resources.files("ledger.audit.report") / "templates/report.css").read_text("utf-8")
    by_stage = {stage.frozen: stage for stage in stages}
    lineage = [
        {
            "frozen": protocol,
            "stages": [by_stage[stage] for stage in protocol.shown_stages],
            "texts": history.frozen_texts(evidence, protocol),
        }
        for protocol in evidence.outline.protocols.values()
    ]
    template = _environment().get_template("page.html")
    return template.render(
        name=evidence.name,
        receipt=str(evidence.receipt),
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        stages=stages,
        lineage=lineage,
        environments=history.environments(evidence),
        timeline=history.timeline(evidence, stages),
        deviations=history.deviations(evidence, stages),
    )
