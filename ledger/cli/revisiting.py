"""Commands for results that exist already: import and replay."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ledger.cli import options, output
from ledger.cli.options import command, open_ledger
from ledger.cli.output import bold, dim, say
from ledger.errors import Incomplete
from ledger.wording import counted, listed


@command("import")
@click.argument("protocol")
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--stage", help="Default: the only one, or the only one with gates.")
@click.option(
    "--decimal", type=click.Choice(["point", "comma"]), help="The file's decimal mark, if unclear."
)
@click.option(
    "--percent",
    type=click.Choice(["fraction", "points"]),
    help="Read 72.5% as 0.725, or as 72.5.",
)
@click.option(
    "--empty",
    type=click.Choice(["null", "nan"]),
    help="Whether an empty metric is not available, or a run that diverged.",
)
@click.option("--text", metavar="METRIC", multiple=True, help="Read this metric as text.")
@click.option(
    "--skip-undeclared",
    is_flag=True,
    help="Leave out rows that match no cell. The verdict names them.",
)
@options.json_option
def import_(protocol: str, results: Path, stage: str | None, as_json: bool, **choices: Any) -> int:
    """Judge existing results by a protocol's gates, marked as not preregistered.

    PROTOCOL is a protocol file or a frozen NAME. RESULTS is CSV, TSV or JSON Lines, with a row
    for each cell. They become a stage of their own, and fill no frozen cell.

    \b
    Example:
      ledger import welch.yaml results.csv --stage confirm
    """
    from ledger.api.importing import ImportOptions, import_results, is_file
    from ledger.cli.verdicts import show_verdict

    registry = open_ledger(create=is_file(protocol)).registry
    report = import_results(registry, protocol, results, stage, ImportOptions(**choices))
    added, is_incomplete = report["import"], report["verdict"] == "incomplete"
    if as_json:
        output.document(report)
    else:
        if added["changed"]:
            say(f"Imported {counted(added['records'], 'record')} as ", bold(added["name"]), ".")
        else:
            say("This was imported already, as ", bold(added["name"]), "; nothing changed.")
        if added["unused_columns"]:
            say(dim(f"Columns that the stage does not use: {listed(added['unused_columns'], 12)}"))
        say()
        show_verdict(report)
        if is_incomplete:
            say(f"\nList every missing cell with: ledger cells {added['name']} --state queued")
            say("Add their rows to the file, and import it again.")
        say("\nReceipt: ", bold(added["receipt"]))
    return Incomplete.exit_code if is_incomplete else 0


COMMANDS = [import_]
