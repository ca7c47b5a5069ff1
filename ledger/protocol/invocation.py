"""Read how a stage runs: `run`, `command` and `metrics_from`."""

from __future__ import annotations

import re
import shlex
import warnings
from pathlib import PurePosixPath
from typing import Any

from ledger import limits
from ledger.canonical import Json
from ledger.protocol.command import placeholders
from ledger.protocol.faults import Mistake, Report, Where, offer, quote
from ledger.protocol.model import Stage

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
# YAML folds a line break to a space, which leaves a continuation's backslash between two spaces.
_CONTINUATION = re.compile(rf"(\\\n|(?<=\s)\\ )|{_QUOTED}", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>`]+|\$[({]?\w+[)}]?|(?<!\S)(?:~(?=/)|#)")
_OPERATOR = re.compile(r"\|\|?|&&?|[12&]?>>?|<|2>&1")
_VARIABLE = re.compile(r"(--?[\w-]+=)?\$\{?[A-Z_]{3,}\}?(/\S*)?")
_USE_A_SHELL = "For a shell, write `sh -c '...'`; to pass it as text, put it in single quotes."


def read_run(text: str) -> str:
    module, _, function = text.partition(":")
    tidy = module.removesuffix(".py").removeprefix("./").replace("/", ".")
    names = [*(part.replace("-", "_") for part in tidy.split(".")), *function.split(".")]
    if tidy == module and all(name.isidentifier() for name in names):
        return text
    suggestion = f"Did you mean {quote(tidy + ':' + (function.strip('() ') or 'main'))}?"
    if " " in module:
        suggestion = "To run a program, use `command` in place of `run`."
    raise Mistake(f"`run` takes module:function, but has {quote(text)}", suggestion)


def read_command(raw: Any) -> list[str]:
    """A command's words. What only a shell could do is a mistake, as none is involved."""
    if len(str(raw)) > limits.COMMAND_CHARACTERS:
        message = f"the command is longer than {limits.COMMAND_CHARACTERS:,} characters"
        raise Mistake(message, "Move it to a script.")
    if isinstance(raw, str):
        words = _split(raw)
    elif isinstance(raw, list):
        words = [_word(item) for item in raw]
        if operator := next(filter(_OPERATOR.fullmatch, words), None):
            raise Mistake(f"{quote(operator)} needs a shell", "Write [sh, -c, '...'].")
    else:
        raise Mistake(
            "`command` takes text or a list, but has a mapping",
            "Put quotes around a command that holds `: ` or starts with a brace.",
        )
    if not words or not words[0]:
        raise Mistake("`command` names no program", "Write one, such as `python train.py`.")
    if re.match(r"[A-Za-z_]\w*=", words[0]):
        raise Mistake(
            f"{quote(words[0])} sets a variable, which needs a shell",
            f"Start the command with {quote('env ' + words[0])}.",
        )
    if "-c" not in words and (variable := next(filter(_VARIABLE.fullmatch, words), None)):
        raise Mistake(f"{quote(variable)} needs a shell to expand it", "Write `sh -c '...'`.")
    return words


def _split(text: str) -> list[str]:
    text = _CONTINUATION.sub(lambda found: "" if found[1] else found[0], text.strip())
    try:
        words = shlex.split(text)
    except ValueError as error:
        message = f"the command cannot be split into words: {str(error).lower()}"
        raise Mistake(message, "Close the quote, or write the command as a list.") from None
    unquoted = re.sub(_QUOTED, "''", text, flags=re.DOTALL)
    if syntax := _SHELL_SYNTAX.search(unquoted):
        raise Mistake(f"{quote(syntax[0])} needs a shell, and commands get none", _USE_A_SHELL)
    if re.search(r"\n[^\s-]", unquoted):
        raise Mistake(
            "the command's lines could be one command or several",
            "End continued lines with a backslash; for several commands, write `sh -c '...'`.",
        )
    if curly := re.search("[“”‘’]|(?<!\\S)[–—]\\w+", unquoted):
        raise Mistake(
            f"{quote(curly[0])} has a word processor's quote or dash",
            "Retype it with straight quotes and hyphens; if it is meant, put it in single quotes.",
        )
    return words


def _word(item: Any) -> str:
    if isinstance(item, dict) and list(item.values()) == [""]:
        return f"{{{next(iter(item))}}}"  # YAML reads an unquoted {name} as a mapping
    if not isinstance(item, str):
        raise Mistake(f"the command's word {quote(item)} is not text", "Put it in quotes.")
    return str(item)


def read_metrics_from(raw: Any, metrics: list[str], where: Where, report: Report) -> Json | None:
    if isinstance(raw, str):
        path = PurePosixPath(raw.strip())
        if path.is_absolute() or ".." in path.parts or not path.parts:
            report.add(
                where,
                f"{quote(raw)} is not a file inside the cell's working folder",
                "Give a relative path, so that no cell can read another's result.",
            )
        return {"file": str(raw).strip()}
    if not isinstance(raw, dict):
        suggestion = "Name a JSON file, or give `metric: 'regular expression'` for each metric."
        report.add(where, "`metrics_from` takes text or a mapping, but has a list", suggestion)
        return None
    for metric, pattern in raw.items():
        if problem := _pattern_problem(pattern):
            suggestion = "Use single quotes, like 'Loss: (\\S+)', and (?:...) for other groups."
            report.add((*where, metric), f"the pattern of {quote(metric)} {problem}", suggestion)
    if not report.lost(*where[:-1], "metrics"):
        for metric in [name for name in raw if name not in metrics]:
            suggestion = offer(metric, metrics, "Declare it under `metrics`.")
            report.add((*where, metric), f"{quote(metric)} is not a declared metric", suggestion)
        for metric in [name for name in metrics if name not in raw]:
            report.add(where, f"`metrics_from` has no pattern for {quote(metric)}", "Add one.")
    return {"patterns": {metric: str(pattern) for metric, pattern in raw.items()}}


def _pattern_problem(pattern: Any) -> str | None:
    if not isinstance(pattern, str):
        return "is not text"
    try:
        with warnings.catch_warnings(action="ignore"):
            groups = re.compile(pattern).groups
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        return f"is not a regular expression: {error}"
    return None if groups == 1 else f"has {groups} groups, and needs exactly one"


def check_placeholders(stage: Stage, report: Report) -> None:
    """Every cell must have a value for every placeholder."""
    names = dict.fromkeys([*stage.params, *stage.axes])
    blocks = [{key for key, _ in block} for block in stage.grid] or [set()]
    everywhere = {*stage.params, *dict(stage.seeds), *set.intersection(*blocks)}
    result_file = (stage.metrics_from or {}).get("file", "")
    for key, words in (("command", stage.command or []), ("metrics_from", [result_file])):
        for name in dict.fromkeys(name for word in words for name in placeholders(word, names)):
            if name in everywhere:
                continue
            shown = quote(f"{{{name}}}")
            if name in names:
                message = f"{shown} has no value in some blocks of the grid"
                suggestion = "Give it one in every block, or a default under `params`."
            elif re.search("[:!]", name):
                message = f"{shown} has a format, which placeholders do not take"
                suggestion = "Remove it; for an exact spelling, write the levels in quotes."
            else:
                message = f"{shown} is not a parameter or seed of this stage"
                suggestion = offer(name, names, "Add it to `params`.")
                suggestion += " For literal braces, double them."
            report.add(("stages", stage.name, key), message, suggestion)
