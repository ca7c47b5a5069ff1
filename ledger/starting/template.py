"""A commented first protocol for a script."""

from __future__ import annotations

import json
import os
import re
import shlex
import textwrap
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from ledger.starting.scripts import Option, Script

QUESTION = "What do you want to find out?"
UNSET = "CHANGE_ME"
_DATA_OPTION = re.compile(r"data|input|corpus|train_|test_|val_")
_TAKEN = ("state", "revision", "environment", "device", "wall_seconds", "attempts")


def protocol_text(name: str, script: Script, folder: Path, schema: str) -> str:
    header = [
        f"# yaml-language-server: $schema={schema}",
        "# A draft from the script's text. Edit it, run `ledger try`, and then `ledger run`.",
        f"name: {_yaml(name)}",
        f"question: {QUESTION}",
        "# limits: [What this study cannot show. It is printed with every verdict.]",
        "# code: [src/]    # default: the whole git work tree, else this folder",
        *_inputs(script, folder),
        "",
        "stages:",
        "  main:",
    ]
    return "\n".join([*header, *(f"    {line}" for line in _stage(script)), ""])


def _yaml(value: Any) -> str:
    """JSON is YAML, and its quotes keep text from being read as anything else."""
    return json.dumps(value, ensure_ascii=False)


def _inputs(script: Script, folder: Path) -> Iterator[str]:
    named = [(each.name, each.default) for each in script.options if _DATA_OPTION.search(each.name)]
    paths = dict.fromkeys(path for path in script.read_paths if os.path.exists(folder / path))
    named += [(f"data_{n}" if n > 1 else "data", p) for n, p in enumerate(paths, 1)]
    found: dict[str, str] = {}
    for name, path in named:
        is_there = isinstance(path, str) and path.strip("./") and os.path.exists(folder / path)
        if is_there and not any(Path(path).is_relative_to(earlier) for earlier in found.values()):
            found.setdefault(name, path)
    if found:
        yield "inputs:    # hashed at the freeze and linked, never copied"
        yield from (f"  {name}: {_yaml(path)}" for name, path in found.items())
    else:
        yield "# inputs: {data: data/}    # data is hashed at the freeze and linked, never copied"


def _stage(script: Script) -> Iterator[str]:
    settings = [option for option in script.options if option.name != "seed"]
    takes_seed = script.function or len(settings) < len(script.options)
    if script.function:
        yield f"run: {script.function}"
    else:
        yield "command: >-    # run without a shell; each {name} is filled in from the cell"
        words = [shlex.join(script.start), *(option.word for option in script.options)]
        glued = " ".join(word.replace(" ", "\0") for word in words)
        for line in textwrap.wrap(glued, 90, break_on_hyphens=False, break_long_words=False):
            yield "  " + line.replace("\0", " ")
        if script.others:
            also = f"The script also takes: {' '.join(script.others)}"
            yield from (f"# {line}" for line in textwrap.wrap(also, 90, break_on_hyphens=False))
    if settings and not script.function:
        yield "params:    # the script's defaults; move one to `grid`, as a list, to compare levels"
        yield from map(_setting, settings)
    yield "# grid: {arm: [control, treatment]}    # each combination, with each seed, is a cell"
    if not takes_seed:
        yield "# The script has no seed option that could be found: pass it {seed} if it takes one."
    yield "seeds: {seed: [1, 2, 3, 4, 5]}"
    metrics = yield from _metrics(script)
    yield "# wall_cap: 2h"
    yield "gates:    # the pass marks, fixed before any result exists"
    yield '  finishes: all(cells().state == "ok")'
    read = f".{metrics[-1]}" if metrics[-1].isidentifier() else f"[{_yaml(metrics[-1])}]"
    difference = f'cells(arm="treatment"){read} - cells(arm="control"){read}'
    yield f"  # better: lower_bound({difference}, 0.95) > 0"


def _setting(option: Option) -> str:
    if option.required and option.default in (None, "", "???"):
        return f"  {option.name}: {UNSET}    # the script requires it"
    return f"  {option.name}: {_yaml(option.default)}"


def _metrics(script: Script) -> Generator[str, None, list[str]]:
    taken = {*_TAKEN, *(option.name for option in script.options)}
    from_file = [key for key in script.result_keys if key not in taken]
    patterns = {
        f"final_{name}" if name in taken else name: pattern
        for name, pattern in script.patterns.items()
    }
    if script.function or (script.result_file and from_file):
        names = from_file or ["score"]
        yield f"metrics: {_yaml(names)}"
        if not script.function:
            yield f"metrics_from: {_yaml(script.result_file)}    # a file that the script writes"
        return names
    if patterns:
        remark = "from what the script prints; the last match counts"
    else:
        patterns = {"score": r"score: ([-+.\w]*\w)"}
        remark = "CHANGE ME: a pattern for what the script prints, or a JSON file's name"
    yield f"metrics: [{', '.join(patterns)}]"
    yield f"metrics_from:    # {remark}"
    yield from (f"  {name}: '{pattern}'" for name, pattern in patterns.items())
    return list(patterns)
