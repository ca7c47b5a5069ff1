"""Commands for before the work: init, check, try and freeze."""

from __future__ import annotations

import codecs
import json
import os
from pathlib import Path
from typing import Any

import click

from ledger import wording
from ledger.canonical import Json
from ledger.cli import options, output
from ledger.cli.options import command, open_ledger
from ledger.cli.output import bold, dim, say
from ledger.errors import Refused, Stopped
from ledger.wording import counted, typed_path


@command()
@click.option("--from", "bundled", metavar="NAME", help="Copy this bundled protocol here.")
@click.option(
    "--follows",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Save this frozen protocol's file, as it is now, as a new protocol that follows it.",
)
@click.option("--bare", is_flag=True, help="Make the ledger and nothing else.")
def init(bundled: str | None, follows: Path | None, bare: bool) -> None:
    """Start a ledger here, with a small study to run or edit.

    \b
    Examples:
      ledger init
      ledger init --from layer-state
    """
    from ledger.api import Ledger, scaffolding

    if bool(bundled) + bool(follows) + bare > 1:
        raise click.UsageError("Give only one of --from, --follows and --bare.")
    if follows is not None:
        path = typed_path(scaffolding.follow_up(open_ledger().registry, follows))
        say(f"Wrote {path}. Give its confirmation fresh seeds, then:\n    ledger run {path}")
        return
    here = Path.cwd()
    wants_demo = not bare and not bundled and not any(here.glob(f"{scaffolding.DEMO}.*"))
    files = (
        scaffolding.copy_bundled(bundled or scaffolding.DEMO, here) if bundled or wants_demo else []
    )
    ledger = Ledger.open(
        options.ledger_folder() or os.environ.get("LEDGER_DIR") or here, create=True
    )
    say(f"The ledger is in {typed_path(ledger.registry.layout.folder)}.")
    if files:
        say(f"Wrote {', '.join(file.name for file in files)}. Next:")
        say(f"    ledger run {typed_path(files[0])}")


@command()
@options.file_argument
@options.python_option
@options.json_option
def check(file: Path, python: str | None, as_json: bool) -> int:
    """Find every fault in a protocol and show what it would run. Writes nothing.

    \b
    Example:
      ledger check welch.yaml
    """
    from ledger.api import drafting
    from ledger.store.layout import Layout

    found = drafting.check(Layout.find(options.ledger_folder()), file, python)
    if as_json:
        output.document(found)
    else:
        for stage in found["stages"]:
            say(bold(f"{found['protocol']}/{stage['name']}"), dim(f"  {stage['role']}"))
            say(f"  {counted(stage['cells'], 'cell')} of {stage['runner']}")
            output.table(stage["gates"].items(), indent="  ")
        for remark in found["remarks"]:
            say(remark)
    if refusal := found["refusal"]:
        output.complain(
            "\n  ".join(
                [f"Freezing would be refused: {refusal['reason']}", *refusal["differences"]]
            )
        )
        return Refused.exit_code
    if not as_json:
        say("No faults.")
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
        say(dim(f"At this pace, {counted(tried['cells'], 'cell')} take {whole} on one job."))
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


COMMANDS = [init, check, try_, freeze]
