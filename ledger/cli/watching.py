"""The command that opens the TUI."""

from __future__ import annotations

import gc
import sys
from contextlib import closing

import click

from ledger.cli.options import command, ledger_folder
from ledger.errors import BadInput


@command()
@click.argument("name", required=False)
@click.option(
    "--theme",
    type=click.Choice(["dark", "light"]),
    default="dark",
    envvar="LEDGER_THEME",
    help="Default: LEDGER_THEME, else dark.",
)
def tui(name: str | None, theme: str) -> int:
    """Watch cells, gates and workers live, starting at a NAME if one is given.

    \b
    Example:
      ledger tui welch
    """
    from ledger.store.layout import Layout
    from ledger.tui.feed.link import Links

    layout = Layout.find(ledger_folder()).require()
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise BadInput("The TUI needs a terminal. Use `ssh -t`, or `ledger status` in a script.")
    with closing(Links(layout.folder)) as links:
        links.quick.start()  # it opens the ledger while Textual loads here
        from ledger.tui.app import LedgerApp

        gc.freeze()
        gc.set_threshold(10_000, 50, 100)  # a rarer collection would be long enough to feel
        app = LedgerApp(layout, links, name, theme)
        if error := app.run():
            raise error
    return 70 if app.return_code else 0


COMMANDS = [tui]
