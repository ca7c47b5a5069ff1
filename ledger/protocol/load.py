"""Read a protocol file, and report at once every fault that can be known before anything runs."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ledger.protocol import files
from ledger.protocol.faults import Fault, Faults, Report, Where
from ledger.protocol.model import Protocol, Stage


@dataclass(frozen=True)
class Source:
    """A checked protocol, with the file that it came from."""

    protocol: Protocol
    path: Path
    """Absolute."""
    text: str
    document: bytes | None
    _report: Report = field(repr=False, compare=False)

    def fault(self, where: Where, message: str, suggestion: str | None = None) -> Fault:
        """A fault at a place such as ("stages", "main", "run"), for checks that come later."""
        return Fault(self._report.file, self._report.line_of(where), message, suggestion)


def load(
    path: Path,
    check_runner: Callable[[Protocol, Stage], str | None] | None = None,
    *,
    will_run: bool = True,
) -> Source:
    """Raises Faults. `check_runner` says what is wrong with a stage's runner, if anything.

    Unless it `will_run`, a stage need name no runner, and code and inputs need not exist.
    """
    # These bring in pydantic and ruamel.yaml, which are slow to import.
    from ledger.protocol.build import build
    from ledger.protocol.tree import parse

    report = Report(str(path), will_run)
    text = files.read_text(path, report)
    root = None if text is None else parse(text, report)
    if text is None or root is None:
        raise Faults(report.faults)
    report.line_of = lambda where: root.find(where).line
    protocol = build(root, report)
    absolute = Path(os.path.realpath(path.parent), path.name)
    document = files.read_document(protocol, absolute.parent, report)
    if will_run:
        files.check_paths(protocol, absolute.parent, report)
    for stage in protocol.stages.values():
        if check_runner and stage.runner and (problem := check_runner(protocol, stage)):
            report.add(("stages", stage.name, "run" if stage.run else "command"), problem, None)
    if report.faults:
        raise Faults(report.faults)
    return Source(protocol, absolute, text, document, report)
