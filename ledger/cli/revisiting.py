"""Commands for results that exist already: import and replay."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import Any

import click

from ledger import wording
from ledger.canonical import Json
from ledger.cli import options, output
from ledger.cli.options import command, open_ledger
from ledger.cli.output import Styled, bold, dim, say
from ledger.errors import Incomplete, Stopped
from ledger.wording import counted, listed

_CIRCUMSTANCES_SHOWN = 20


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
            output.suggest(
                f"\nList every missing cell with: ledger cells {added['name']} --state queued"
            )
            say("Add their rows to the file, and import it again.")
        say("\nReceipt: ", bold(added["receipt"]))
    return Incomplete.exit_code if is_incomplete else 0


@command()
@click.argument("cell")
@click.option(
    "--bundle",
    metavar="PATH",
    type=click.Path(exists=True, path_type=Path),
    help="Take the cell from this bundle. This RUNS THE BUNDLE'S CODE, with your permissions.",
)
@options.input_option
@options.gpu_option
@options.share_option
@options.python_option
@options.json_option
def replay(cell: str, as_json: bool, **choices: Any) -> int:
    """Run a recorded cell again from its frozen code, and note how far the metrics agree.

    The replay goes on record, but the cell's record and its verdict stay as they are.

    \b
    Examples:
      ledger replay 3fa85f64
      ledger replay 3fa85f64 --bundle audit --input train=data/train.npz
    """
    from ledger.api.replaying import ReplayOptions, replay_cell, require_outside
    from ledger.store.chain import GIVES_A_RECORD
    from ledger.store.layout import Layout

    chosen = ReplayOptions(**choices)
    if chosen.bundle is not None:
        require_outside(Layout.find(options.ledger_folder()), chosen.bundle)
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    ended = replay_cell(
        open_ledger(create=chosen.bundle is not None).registry,
        cell,
        chosen,
        _announce,
        lambda data: output.raw(decode(data), err=True),
    )
    if as_json:
        output.document(ended)
    if ended["outcome"] not in GIVES_A_RECORD:
        last_line = ended.get("error", "").rpartition("\n")[2]
        output.complain(f"The replay ended as {ended['outcome']}. {last_line}")
        for line in _circumstances(ended["replayed"]):
            say("  ", line, err=True)
        return Stopped.exit_code
    if not as_json:
        _show_agreement(ended)
    return 0


def _announce(begun: Json) -> None:
    say(f"Replaying {begun['stage_name']} with {wording.levels(begun['params'])}", err=True)
    if begun["bundle"]:
        say(f"This runs the bundle's code, {begun['runner']}, with your permissions.", err=True)
    if begun["from_stored_source"]:
        say("The installed runner is another revision, so its frozen source runs.", err=True)
    if begun["opens"]:
        say(f"This opens the sealed {listed(begun['opens'])}, which goes on record.", err=True)


def _show_agreement(ended: Json) -> None:
    found = ended["replayed"]
    say(Styled(ended["summary"], "green" if ended["identical"] else "yellow", bold=True))

    def exactly(item: Any) -> str:
        return wording.clipped(wording.value(item, None), 40, "...")

    def gap(number: float | None) -> str:
        return "" if number is None else f"{number:.3g}"

    rows = [
        [
            each["name"] if each["declared"] else dim(f"{each['name']} (not declared)"),
            exactly(each["recorded"]),
            exactly(each["replayed"]),
            gap(each["absolute"]),
            gap(each["relative"]),
            "identical" if each["identical"] else Styled("differs", "yellow"),
        ]
        for each in found["metrics"]
    ]
    if rows:
        output.table(rows, ["metric", "recorded", "replayed", "absolute", "relative", ""], "  ")
    same, differing = found["files"]["identical"], found["files"]["differing"]
    if same or differing:
        rest = f"; differing: {listed(differing)}" if differing else ""
        say(f"{counted(same, 'artifact')} identical{rest}. The replay's are in {ended['folder']}")
    lines = _circumstances(found)
    say("What differed from the recorded attempt:" if lines else "Same device and environment.")
    for line in lines:
        say("  ", line)
    say(dim(f"On record as {wording.short(ended['id'])}. Receipt: {ended['receipt']}"))


def _circumstances(found: Json) -> list[str]:
    lines = [
        f"{each['what']}: {each['recorded'] or 'none'} -> {each['replayed'] or 'none'}"
        for each in found["circumstances"]
    ]
    if len(lines) > _CIRCUMSTANCES_SHOWN:
        lines[_CIRCUMSTANCES_SHOWN:] = [
            f"and {len(lines) - _CIRCUMSTANCES_SHOWN:,} more: see --json"
        ]
    if found["record_may_have_resumed"]:
        lines.append("it followed an interrupted attempt, from whose files it may have resumed")
    return lines


COMMANDS = [import_, replay]
