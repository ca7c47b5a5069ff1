"""Commands that get cells run: worker, run and collect."""

from __future__ import annotations

import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger.cli import options, output
from ledger.cli.options import command, open_ledger
from ledger.cli.output import say
from ledger.errors import Incomplete
from ledger.wording import counted

if TYPE_CHECKING:
    from ledger.api import Ledger


def _worker_options(function: Callable[..., Any]) -> Callable[..., Any]:
    jobs = click.option(
        "--jobs",
        "-j",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Cells at a time: on the CPU, or with --gpu on each GPU.",
    )
    shared = (
        options.gpu_option,
        jobs,
        options.share_option,
        options.python_option,
        options.input_option,
        options.on_verdict_option,
    )
    for option in reversed(shared):
        function = option(function)
    return function


def _work(ledger: Ledger, **choices: Any) -> int:
    """Work until nothing is left. Returns the exit code of a signal, if one ended it early."""
    from ledger.cli.progress import WorkDisplay
    from ledger.execution.worker import Worker, WorkOptions

    display = WorkDisplay(ledger)
    worker = Worker(ledger.registry, WorkOptions(**choices), display)
    received: list[int] = []

    def on_signal(number: int, _: object) -> None:
        received.append(number)
        worker.interrupt()

    stopping = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        stopping.append(signal.SIGHUP)
    before = {number: signal.signal(number, on_signal) for number in stopping}
    try:
        with display.showing(worker):
            worker.run()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        gently = (
            "Stopped. Unfinished cells are back in the queue, with no retry spent.\n"
            "`ledger worker` goes on from here."
        )
        output.suggest(
            gently if len(received) == 1 else "Killed. The next worker recovers its cells.",
            err=True,
        )
        return 128 + received[0]
    return 0


@command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@_worker_options
@click.option("--wait", is_flag=True, help="Stay when nothing is left, for work frozen later.")
def worker(**choices: Any) -> int:
    """Claim and run queued cells, stage after stage, until none is left.

    Start as many as you like. Ctrl-C puts running cells back in the queue.

    \b
    Examples:
      ledger worker --gpu 5,7
      ledger worker welch --jobs 8
    """
    return _work(open_ledger(), **choices)


@command()
@options.file_argument
@_worker_options
@options.reuse_option
@options.json_option
def run(file: Path, reuse: str | None, as_json: bool, **choices: Any) -> int:
    """Freeze a protocol, work on it, and show its verdict.

    Run it again to resume. A failed gate is a result, so it exits 0: ask `gate` for a status.

    \b
    Example:
      ledger run welch.yaml --jobs 2
    """
    from ledger.cli.preparing import show_freeze

    ledger = open_ledger(create=True)
    frozen = ledger.freeze(file, python=choices["python"], reuse=reuse)
    show_freeze(frozen, err=as_json)
    name = frozen["protocol"]
    if code := _work(ledger, names=[name], until_done=True, **choices):
        return code
    return conclude(ledger, [f"{name}/{stage['name']}" for stage in frozen["stages"]], as_json)


def conclude(ledger: Ledger, stages: list[str], as_json: bool) -> int:
    """Show the verdicts of stages that have been worked on, and give the exit code."""
    from ledger.cli.verdicts import show_verdict

    reports = [ledger.gate(stage) for stage in stages]
    if as_json:
        output.document(reports[-1])
    else:
        for report in reports:
            say()
            show_verdict(report, briefly=report is not reports[-1])
    is_incomplete = any(report["verdict"] == "incomplete" for report in reports)
    return Incomplete.exit_code if is_incomplete else 0


@command()
@click.option("--give-up", metavar="ID", help="Declare a claim dead, such as a lost host's.")
@click.option("--reason", help="Why that claim is given up. It goes on record.")
@options.json_option
def collect(give_up: str | None, reason: str | None, as_json: bool) -> None:
    """Turn spooled results into rows, and free the cells of dead claims.

    Workers do this themselves. It is safe to repeat, and to run beside them.

    \b
    Example:
      ledger collect
    """
    found = open_ledger().collect(give_up=give_up, reason=reason)
    if as_json:
        output.document(found)
        return
    say(
        f"Collected {counted(found['attempts'], 'attempt')} "
        f"and {counted(found['records'], 'record')}; "
        f"{counted(found['ended'], 'claim')} ended, {found['open']:,} still open."
    )
    if found["unaccounted"]:
        say(f"{counted(found['unaccounted'], 'cell')} went back to the queue, marked unaccounted.")
    if found["late"]:
        say(f"{counted(found['late'], 'event')} came too late, or twice, and gave no record.")
    for remark in found["remarks"]:
        output.suggest(remark, err=True)


COMMANDS = [worker, run, collect]
