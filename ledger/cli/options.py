"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ledger.api import Ledger

_FOLDER = "ledger.folder"


def _remember_folder(context: click.Context, _: click.Parameter, folder: str | None) -> None:
    if folder is not None:
        context.meta[_FOLDER] = folder


def ledger_folder() -> str | None:
    folder: str | None = click.get_current_context().meta.get(_FOLDER)
    return folder


def open_ledger(*, create: bool = False) -> Ledger:
    from ledger.api import Ledger

    return Ledger.open(ledger_folder(), create=create)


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
    callback=_remember_folder,
    help="The ledger, or its project folder. Default: LEDGER_DIR, else the nearest upward.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
file_argument = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
reason_option = click.option("--reason", required=True, help="Why. It goes on record.")
python_option = click.option(
    "--python",
    metavar="PATH",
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
reuse_option = click.option(
    "--reuse",
    metavar="REASON",
    help="Confirm on seeds or a holdout that were used before. The verdict shows the reason.",
)


def command(name: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    """A subcommand that takes --ledger. Its return value is the exit code."""
    return lambda function: ledger_option(click.command(name)(function))
