"""Options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger.cli.suggesting import carry_over

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from ledger.api import Ledger

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[f"ledger.{option.name}"] = value


def _remember_ledger(context: click.Context, option: click.Parameter, value: str | None) -> None:
    _remember(context, option, carry_over(context, option, value))


def ledger_folder() -> str | None:
    context = click.get_current_context()
    folder: str | None = context.meta.get("ledger.ledger")
    if not (folder or os.environ.get("LEDGER_DIR")) and (file := context.params.get("file")):
        _require_in_reach(Path(file))
    return folder


def _require_in_reach(file: Path) -> None:
    """Run from the wrong folder, a protocol would start afresh in a ledger that lacks its past."""
    from ledger.errors import BadInput
    from ledger.store.layout import Layout
    from ledger.wording import typed_path

    for folder in file.absolute().parent.resolve().joinpath(file.name).parents:
        if Path.cwd().is_relative_to(folder):
            return
        if Layout.at(folder).database.exists():
            raise BadInput(
                f"{file} lies in a project whose ledger is not found from here.\n"
                f"Add --ledger {typed_path(folder)} to use that one, or name another."
            )


def open_ledger(*, create: bool = False) -> Ledger:
    from ledger.api import Ledger

    ledger = Ledger.open(ledger_folder(), create=create)
    given = click.get_current_context().meta.get("ledger.on_verdict")
    if notification := given or os.environ.get("LEDGER_ON_VERDICT"):
        from ledger.api.notifying import on_verdict

        on_verdict(ledger, notification)
    return ledger


def _names_from(context: click.Context, begun: str) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    from ledger.api import Ledger
    from ledger.errors import LedgerError

    try:
        outline = Ledger.open(context.meta.get("ledger.ledger")).registry.outline()
    except LedgerError:
        return []
    names = [*outline.protocols, *(stage.name for stage in outline.stages)]
    return [CompletionItem(name) for name in names if name.startswith(begun)]


def assignments(texts: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for key, equals, value in pairs:
        if not key or not equals:
            raise click.BadParameter(f"{key + equals + value!r} is not of the form NAME=VALUE.")
    return {key: value for key, _, value in pairs}


def _paths(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Path]:
    return {name: Path(path).expanduser() for name, path in assignments(texts).items()}


ledger_option = click.option(
    "--ledger",
    metavar="DIR",
    type=click.Path(file_okay=False),
    expose_value=False,
    callback=_remember_ledger,
    help="The ledger, or its project folder. Default: LEDGER_DIR, else the nearest upward.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
file_argument = click.argument("file", type=EXISTING_FILE)
reason_option = click.option("--reason", required=True, help="Why. It goes on record.")
python_option = click.option(
    "--python",
    metavar="PATH",
    callback=carry_over,
    help="The Python that cells run in. Default: the active environment's, else ledger's own.",
)
gpu_option = click.option(
    "--gpu",
    metavar="N[,M]",
    help="GPUs by nvidia-smi's index or by UUID, or `all` or `none`. Default: the first free one.",
)
share_option = click.option("--share", is_flag=True, help="Use a GPU that others compute on.")
input_option = click.option(
    "--input",
    "inputs",
    metavar="NAME=PATH",
    multiple=True,
    callback=_paths,
    help="Where a frozen input is now. Its hash must match.",
)
on_verdict_option = click.option(
    "--on-verdict",
    metavar="COMMAND",
    expose_value=False,
    callback=_remember,
    help="Run this for each verdict stored, with {protocol}, {stage}, {verdict}, {outcome} and "
    "{receipt} filled in. Default: LEDGER_ON_VERDICT.",
)
reuse_option = click.option(
    "--reuse",
    metavar="REASON",
    help="Confirm on seeds or a holdout that were used before. The verdict shows the reason.",
)


def command(name: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    """A subcommand that takes --ledger and completes NAME. It returns its exit code."""

    def made(function: Callable[..., Any]) -> click.Command:
        subcommand: click.Command = ledger_option(click.command(name)(function))
        for parameter in subcommand.params:
            if parameter.name in ("name", "names"):
                parameter.shell_complete = _names_from  # type: ignore[method-assign,assignment]
        return subcommand

    return made
