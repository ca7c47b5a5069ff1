"""A command that we suggest must act on the user's own ledger, and with their Python."""

from __future__ import annotations

import re
import shlex

import click

# Our messages put a command in backquotes, after a colon or `&&`, or on an indented line.
_SUGGESTED = re.compile(r"(?:(?<=`)|(?<=: )|(?<=&& )|(?<=^    ))ledger ([a-z]+)\b", re.MULTILINE)

_typed: dict[str, str] = {}
_takes: dict[str, set[str]] = {}


def carry_over(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    """An option's callback. What it keeps outlives the context, as an error's message does."""
    app = context.find_root().command
    if value is not None and isinstance(app, click.Group):
        _typed[option.opts[0]] = value
        for name, command in app.commands.items():
            _takes[name] = {flag for each in command.params for flag in each.opts}
    return value


def with_options(message: str) -> str:
    """Adds --ledger and --python, as they were typed, to each command that takes them."""

    def completed(found: re.Match[str]) -> str:
        flags = [flag for flag in _typed if flag in _takes.get(found[1], ())]
        return found[0] + "".join(f" {flag} {shlex.quote(_typed[flag])}" for flag in flags)

    return _SUGGESTED.sub(completed, message)
