"""Commands that hand cells to Slurm."""

import click

COMMANDS: list[click.Command] = []
