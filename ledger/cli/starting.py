"""Commands for setting up: init, and completion for editors and shells."""

from __future__ import annotations

import json
import os
from pathlib import Path

import click

from ledger.cli import options
from ledger.cli.options import command, open_ledger
from ledger.cli.output import say, suggest
from ledger.wording import typed_path


@command()
@click.argument("script", required=False, type=options.EXISTING_FILE)
@click.option("--from", "bundled", metavar="NAME", help="Copy this bundled protocol here.")
@click.option(
    "--follows",
    metavar="FILE",
    type=options.EXISTING_FILE,
    help="Save this frozen protocol's file, as it is now, as a new protocol that follows it.",
)
@click.option("--bare", is_flag=True, help="Make the ledger and nothing else.")
def init(script: Path | None, bundled: str | None, follows: Path | None, bare: bool) -> None:
    """Start a ledger here, with a protocol drafted for SCRIPT or a small study to run.

    \b
    Examples:
      ledger init
      ledger init train.py
      ledger init --from layer-state
    """
    from ledger.api import Ledger, scaffolding
    from ledger.store.layout import Layout

    if sum(map(bool, (script, bundled, follows, bare))) > 1:
        raise click.UsageError("Give only one of SCRIPT, --from, --follows and --bare.")
    if follows is not None:
        path = typed_path(scaffolding.follow_up(open_ledger().registry, follows))
        suggest(f"Wrote {path}. Give its confirmation fresh seeds, then:\n    ledger run {path}")
        return
    here = Path.cwd()
    # A second ledger below the first would split a project's history, so only plain `init` nests.
    named = options.ledger_folder() or os.environ.get("LEDGER_DIR")
    layout = Layout.find(named or (None if script or bundled else here))
    files = []
    if script is not None:
        files = [scaffolding.draft_for(script, layout)]
    elif bundled or not (bare or any(here.glob(f"{scaffolding.DEMO}.*"))):
        files = scaffolding.copy_bundled(bundled or scaffolding.DEMO, here)
    scaffolding.write_schema(Ledger.open(layout.folder, create=True).registry.layout)
    say(f"The ledger is in {typed_path(layout.folder)}.")
    if files:
        say(f"Wrote {', '.join(map(typed_path, files))}. {'Edit it, then' if script else 'Next'}:")
        for step in ("try", "run") if script else ("run",):
            suggest(f"    ledger {step} {typed_path(files[0])}")


@click.command()
def schema() -> None:
    """Print the JSON Schema of protocol files, for an editor's completion.

    \b
    Example:
      ledger schema > protocol.schema.json
    """
    from ledger.protocol.schema import json_schema

    print(json.dumps(json_schema(), indent=2))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, options and names in a shell.

    \b
    Example:
      eval "$(ledger completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "ledger", "_LEDGER_COMPLETE", f"{shell}_source")


COMMANDS = [init]
EXTRAS = [schema, completion]
