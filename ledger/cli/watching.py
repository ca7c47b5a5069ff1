"""The command that opens the TUI."""

import click

COMMANDS: list[click.Command] = []
