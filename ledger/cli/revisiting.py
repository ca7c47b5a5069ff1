"""Commands for results that exist already: import and replay."""

from __future__ import annotations

import click

COMMANDS: list[click.Command] = []
