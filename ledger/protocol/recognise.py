"""Tell protocol files, even faulty ones, from other tools' YAML."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ledger import limits
from ledger.protocol.faults import Faults, Mistake, Report
from ledger.protocol.files import read_bytes

_STAGES = re.compile(r"""stages["']? *:""")
_OUR_STAGE_KEY = re.compile(r"""\b(?:run|command|gates|seeds)["']? *:""")
_KEY_LINE = re.compile(r"^([ \t]*)(- +)?([^\s:#][^:\n]{0,200}):(?:[ \t]+([^#\n]*)|\r?$)", re.M)


def protocol_files(paths: Iterable[Path]) -> set[Path]:
    """Those of `paths` that are protocols, and the prose that they name."""
    found = set()
    for path in paths:
        if path.suffix.lower() not in (".yaml", ".yml"):
            continue
        try:
            text = read_bytes(path, limits.PROTOCOL_BYTES).decode("utf-8-sig", "replace")
        except Mistake:
            continue
        if _STAGES.search(text) and _OUR_STAGE_KEY.search(text) and _is_ours(data := _data(text)):
            found.add(path)
            if isinstance(document := data.get("document"), str):
                prose = Path(os.path.normpath(path.parent / document.strip()))
                if os.path.isfile(prose):
                    found.add(prose)
    return found


def _data(text: str) -> Any:
    from ledger.protocol.tree import parse

    with suppress(Faults):
        if root := parse(text, Report("")):
            return root.data()
    return _outline(text)


def _outline(text: str) -> dict[str, Any]:
    """The keys of a file that is not valid YAML, nested by their indentation."""
    outline: dict[str, Any] = {}
    parents = [(-1, outline)]
    for indent, dash, key, value in _KEY_LINE.findall(text):
        width = len(indent.expandtabs(4))
        while parents[-1][0] >= width:
            parents.pop()
        children: dict[str, Any] = {}
        parents[-1][1][dash + key] = value.strip().strip("'\"") or children
        parents.append((width, children))
    return outline


def _is_ours(data: Any) -> bool:
    """A stage says how to run or judge cells, and most keys at both levels are ours."""
    if not isinstance(data, dict) or not isinstance(data.get("stages"), dict):
        return False
    from ledger.protocol.schema import ANCHOR_PREFIX, ProtocolSection, StageSection

    keys = [key for stage in data["stages"].values() if isinstance(stage, dict) for key in stage]
    if "cmd" in keys and "name" not in data:  # dvc.yaml
        return False
    ours_above = sum(
        key in ProtocolSection.model_fields or key.startswith(ANCHOR_PREFIX) for key in data
    )
    ours_below = sum(key in StageSection.model_fields for key in keys)
    stages = [stage for stage in data["stages"].values() if isinstance(stage, dict)]
    telling = any(
        "command" in stage
        or ":" in str(stage.get("run"))
        or len(stage.keys() & {"run", "gates", "grid", "seeds", "metrics"}) > 1
        for stage in stages
    )
    return telling and 2 * ours_above >= len(data) and 2 * ours_below >= len(keys)
