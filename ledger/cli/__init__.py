"""The `ledger` command. Each subcommand imports what it needs when it runs, to start fast."""

from __future__ import annotations

import errno
import gc
import os
import select
import signal
import sys

import click

from ledger.cli import (
    acting,
    auditing,
    cluster,
    preparing,
    reading,
    revisiting,
    starting,
    watching,
    working,
)
from ledger.cli.options import ledger_option
from ledger.errors import BadInput, LedgerError, Stopped


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        try:
            code = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            if not _reader_has_left():
                raise
            # As `| head` ends any program. click would exit 1, which here means a failed gate.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        return code


def _reader_has_left() -> bool:
    poll = select.poll()
    poll.register(sys.stdout, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


@click.group(cls=_InOrderOfUse, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="prereg-ledger")
@ledger_option
def app() -> None:
    """Freeze a protocol, run its cells, and get a verdict that anyone can audit.

    NAME is `protocol` or `protocol/stage`. ID is a row's hash, or the start of one.

    \b
    Example:
      ledger init && ledger run welch.yaml
    """


for _module in (
    starting,
    preparing,
    working,
    cluster,
    reading,
    watching,
    acting,
    revisiting,
    auditing,
):
    for _command in _module.COMMANDS:
        app.add_command(_command)
for _command in starting.EXTRAS:
    app.add_command(_command)


def main() -> None:
    gc.set_threshold(100_000, 50, 100)  # rows hold no cycles, and there may be millions
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = app(prog_name="ledger", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = BadInput.exit_code
    except click.Abort:
        code = 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("LEDGER_DEBUG"):
            raise
        from ledger.cli.output import complain

        explained = _explained(error)
        complain(str(explained))
        code = explained.exit_code
    gc.freeze()  # or Python would search every loaded library for cycles before it exits
    sys.exit(code or 0)


def _explained(error: Exception) -> LedgerError:
    if isinstance(error, LedgerError):
        return error
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EFBIG):
            return Stopped(
                f"{where}{error.strerror}. Nothing recorded is lost: mend that, then go on."
            )
        if error.filename:
            return BadInput(f"{where}{error.strerror}. Check that path and its permissions.")
    return LedgerError(
        f"This is a bug in ledger: {type(error).__name__}: {error}\n"
        "Run it again with LEDGER_DEBUG=1 for a traceback to report."
    )
