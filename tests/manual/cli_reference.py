"""Writes docs/cli.md from the commands' own help. Run it as a script."""

from pathlib import Path

import click

from ledger.cli import app

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
HEADING = "## Commands\n"


def page():
    text = PAGE.read_text().partition(HEADING)[0] + HEADING
    root = click.Context(app, info_name="ledger", terminal_width=96, max_content_width=96)
    for name, command in app.commands.items():
        help = command.get_help(click.Context(command, root, info_name=name))
        text += f"\n### {name}\n\n```\n{help}\n```\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
