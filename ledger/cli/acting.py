"""Commands that put a decision on record: retry, note and close; and reindex."""

from __future__ import annotations

import click

from ledger.cli import output
from ledger.cli.options import command, json_option, open_ledger, reason_option
from ledger.cli.output import say
from ledger.wording import counted, short


@command()
@click.argument("name")
@reason_option
@click.option("--move", is_flag=True, help="Also free groups from the devices they are pinned to.")
@json_option
def retry(name: str, reason: str, move: bool, as_json: bool) -> None:
    """Requeue the failed cells of a NAME, or one by its ID, while there is no verdict.

    \b
    Example:
      ledger retry welch --reason "the node ran out of memory"
    """
    done = open_ledger().retry(name, reason, move=move)
    if as_json:
        output.document(done)
    elif done["requeued"] or done["moved"]:
        moved = f", and freed {done['moved']:,} from their devices" if done["moved"] else ""
        output.suggest(f"Requeued {counted(done['requeued'], 'cell')}{moved}. Next: ledger worker")
    else:
        say(f"{name} has no failed cell; nothing changed.")


@command()
@click.argument("name")
@click.argument("text")
@json_option
def note(name: str, text: str, as_json: bool) -> None:
    """Put a remark on record. It shows with the verdict.

    \b
    Example:
      ledger note welch "GPU 3 was throttled overnight"
    """
    done = open_ledger().note(name, text)
    output.document(done) if as_json else say(f"Noted, as {short(done['id'])}.")


@command()
@click.argument("name")
@reason_option
@json_option
def close(name: str, reason: str, as_json: bool) -> None:
    """Stop a protocol or a stage early, for good. It stays, as abandoned.

    \b
    Example:
      ledger close welch --reason "the loader has a bug"
    """
    done = open_ledger().close(name, reason)
    if as_json:
        output.document(done)
    elif done["abandoned"]:
        say(f"Abandoned {', '.join(done['abandoned'])}.")
    else:
        say(f"{name} was closed already; nothing changed.")


@command()
def reindex() -> None:
    """Rebuild the queue index from the chain. No row changes.

    \b
    Example:
      ledger reindex
    """
    from ledger.registry.actions import rebuild_index

    rebuild_index(open_ledger().registry)
    say("The queue index is rebuilt.")


COMMANDS = [retry, note, close, reindex]
