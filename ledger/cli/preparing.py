"""Commands for before the work: check, try and freeze."""

from __future__ import annotations

import codecs
import json
from pathlib import Path
from typing import Any

import click

from ledger import wording
from ledger.canonical import Json
from ledger.cli import options, output
from ledger.cli.options import command, open_ledger
from ledger.cli.output import bold, dim, say
from ledger.errors import Refused, Stopped
from ledger.wording import counted


@command()
@options.file_argument
@click.option(
    "--spread",
    type=click.FloatRange(0, 1e100, min_open=True),
    help="Simulate the gates, with this standard deviation between cells of one condition.",
)
@click.option(
    "--effect",
    "effects",
    metavar="[KEY=LEVEL:]SIZE",
    multiple=True,
    help="What these cells gain. With one comparison, SIZE alone falls on its second level.",
)
@click.option("--baseline", default=0.0, help="The metric's mean without any effect. Default: 0.")
@click.option(
    "--correlation",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="Between cells that share their seeds. Default: 0.",
)
@click.option("--metric", help="The one to simulate. Default: the one that the gates read.")
@click.option("--stage", help="The one to simulate. Default: the last that has gates.")
@options.python_option
@options.json_option
def check(file: Path, python: str | None, as_json: bool, **assumed: Any) -> int:
    """Find every fault in a protocol, and show its cells, gates and cost. Writes nothing.

    With --spread, also estimate how often the gates would pass.

    \b
    Examples:
      ledger check welch.yaml
      ledger check study.yaml --spread 1.2 --effect arm=dropout:2 --baseline 80
    """
    from ledger.api import checking
    from ledger.cli.checks import show_check
    from ledger.starting.power import Assumptions
    from ledger.store.layout import Layout

    if assumed["spread"] is None and any(assumed.values()):
        raise click.UsageError("A simulation needs --spread: how much cells of one condition vary.")
    assumptions = assumed["spread"] and Assumptions(**assumed)
    found = checking.check(Layout.find(options.ledger_folder()), file, python, assumptions)
    output.document(found) if as_json else show_check(found)
    if refusal := found["refusal"]:
        lines = [f"Freezing would be refused: {refusal['reason']}", *refusal["differences"]]
        output.complain("\n  ".join(lines))
        return Refused.exit_code
    return 0


def _settings(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> Json:
    def parsed(text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            return text

    return {key: parsed(text) for key, text in options.assignments(texts).items()}


@command("try")
@options.file_argument
@click.option("--stage", help="Default: the first.")
@click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_settings,
    help="Choose the cell by a level, or override a parameter. VALUE is JSON, or text.",
)
@options.gpu_option
@options.share_option
@options.python_option
@options.json_option
def try_(file: Path, as_json: bool, **choices: Any) -> int:
    """Run one cell as a worker would, on substitute seeds, without sealed inputs.

    A try goes on record, but fills no cell and freezes nothing.

    \b
    Example:
      ledger try welch.yaml --set test=welch
    """
    from ledger.api.trying import TryOptions, try_cell

    def announce(begun: Json) -> None:
        say(f"Trying {begun['stage_name']} with {wording.levels(begun['params'])}", err=True)

    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    tried = try_cell(
        open_ledger(create=True).registry,
        file,
        TryOptions(**choices),
        announce,
        lambda data: output.raw(decode(data), err=True),
    )
    if as_json:
        output.document(tried)
    for remark in tried["remarks"]:
        say(remark, err=True)
    if "record" not in tried:
        last_line = tried.get("error", "").rpartition("\n")[2]
        output.complain(f"The attempt ended as {tried['outcome']}. {last_line}")
        return Stopped.exit_code
    if not as_json:
        record, seconds = tried["record"], tried["wall_seconds"]
        say(output.state(record["state"]), f" in {wording.duration(seconds)}")
        output.table(((k, wording.value(v)) for k, v in record["metrics"].items()), indent="  ")
        if "artifacts" in tried:
            say(f"{counted(len(tried['artifacts']), 'artifact')} in {tried['folder']}")
        whole = wording.duration(seconds * tried["cells"])
        say(dim(f"At this pace, {counted(tried['cells'], 'cell')} would take {whole} on one job."))
    return 0


def show_freeze(frozen: Json, *, err: bool = False) -> None:
    name = frozen["protocol"]
    if frozen["changed"]:
        say("Froze ", bold(name), f", version {frozen['version']}.", err=err)
    else:
        say(bold(name), " is frozen already; nothing changed.", err=err)
    for stage in frozen["stages"]:
        if stage["change"]:
            superseding = (
                ", superseding the last version" if stage["change"] == "superseded" else ""
            )
            say(f"  {stage['name']}: {counted(stage['cells'], 'cell')}{superseding}", err=err)
            for difference in stage["differences"][:10]:
                say(dim(f"    {difference}"), err=err)
    for remark in frozen["remarks"]:
        say(remark, err=err)
    say("Receipt: ", bold(frozen["receipt"]), err=err)
    if frozen["changed"]:
        say("Send it to someone now: it lets them tell later whether anything changed.", err=err)


@command()
@options.file_argument
@options.reuse_option
@options.python_option
@options.json_option
def freeze(file: Path, reuse: str | None, python: str | None, as_json: bool) -> None:
    """Freeze a protocol with its code, prose and inputs, and queue its cells.

    \b
    Example:
      ledger freeze welch.yaml
    """
    frozen = open_ledger(create=True).freeze(file, python=python, reuse=reuse)
    output.document(frozen) if as_json else show_freeze(frozen)


COMMANDS = [check, try_, freeze]
