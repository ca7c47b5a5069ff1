"""Commands for reviewers: verify, export, replay and import."""

import click

COMMANDS: list[click.Command] = []
