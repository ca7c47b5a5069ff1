"""Commands that hand cells to Slurm."""

from __future__ import annotations

import shlex
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger.cli import options, output
from ledger.cli.options import command, open_ledger
from ledger.cli.output import say
from ledger.cli.working import conclude
from ledger.errors import BadInput
from ledger.wording import counted

if TYPE_CHECKING:
    from ledger.execution.slurm.campaign import Campaign


@command()
@click.argument("name")
@click.argument("passed", metavar="[-- SBATCH_OPTION...]", nargs=-1)
@click.option(
    "--shards",
    type=click.IntRange(1),
    default=100,
    metavar="N",
    help="Tasks to deal each stage's cells out to. Default: 100, or one a cell if that is fewer.",
)
@click.option("--partition", "-p", metavar="NAME", help="Slurm's partition.")
@click.option("--time", "-t", metavar="LIMIT", help="For each task: 4h, 48:00:00, or minutes.")
@click.option("--mem", "--memory", "memory", metavar="SIZE", help="For each task, such as 8G.")
@click.option(
    "--cpus", "--cpus-per-task", "-c", type=click.IntRange(1), metavar="N", help="For each task."
)
@click.option("--gpus", metavar="[TYPE:]N", help="For each task. Default: the stage's `gpus`.")
@click.option("--max-running", type=click.IntRange(1), metavar="N", help="Tasks of an array.")
@options.python_option
@options.input_option
@options.on_verdict_option
@click.option("--wait", is_flag=True, help="Collect, resubmit and go on through later stages.")
@click.option("--dry-run", is_flag=True, help="Print the batch script, and submit nothing.")
@click.option("--cancel", is_flag=True, help="Take back what is submitted. Spends no retry.")
@options.json_option
def submit(
    name: str,
    shards: int,
    python: str | None,
    inputs: dict[str, Path],
    wait: bool,
    dry_run: bool,
    cancel: bool,
    as_json: bool,
    **resources: Any,
) -> int:
    """Run queued cells as a Slurm job array. The nodes must see this folder.

    Options after `--` go to sbatch. Ctrl-C ends --wait and leaves the jobs running.

    \b
    Examples:
      ledger submit rank-floor --shards 100 --time 30m --wait
      ledger submit study/confirm --gpus 1 -p gpu -- --account=lab
    """
    from ledger.cli.progress import Display
    from ledger.execution.slurm.campaign import Campaign
    from ledger.execution.slurm.scheduler import SlurmFailed
    from ledger.execution.slurm.script import Resources
    from ledger.execution.slurm.submitting import SubmitOptions

    if cancel and (wait or dry_run):
        raise BadInput("--cancel goes with neither --wait nor --dry-run. Give it alone.")
    ledger = open_ledger()
    display = Display(ledger)
    chosen = SubmitOptions(shards, Resources(**resources), python, inputs)
    campaign = Campaign(ledger.registry, name, chosen, display)
    if dry_run:
        return _show_scripts(campaign, as_json)
    if cancel:
        return _cancel(campaign, as_json)
    again = f"ledger submit {shlex.quote(name)}"
    try:
        if wait:
            with display.watching():
                campaign.run(wait=True)
        else:
            campaign.run(wait=False)
    except SlurmFailed as error:
        raise BadInput(
            f"{error}\nThose cells are still queued. Check the options, and that `sinfo` works "
            "here; without Slurm, use `ledger worker`."
        ) from None
    except KeyboardInterrupt:
        output.suggest(
            f"Stopped; submitted jobs go on. Follow them with `{again} --wait`, "
            f"or take them back with `{again} --cancel`.",
            err=True,
        )
        return 128 + signal.SIGINT
    if wait:
        return conclude(ledger, [stage.name for stage in campaign.stages], as_json)
    if as_json:
        output.document({"jobs": campaign.jobs, "receipt": ledger.receipt()})
    elif campaign.jobs:
        output.suggest(
            f"Results come in with `ledger collect`. `{again} --wait` also runs what follows."
        )
    else:
        _explain_nothing(campaign)
    return 0


def _show_scripts(campaign: Campaign, as_json: bool) -> int:
    scripts = campaign.scripts()
    if as_json:
        output.document({"scripts": scripts})
    elif scripts:
        output.raw("\n".join(scripts))
    else:
        _explain_nothing(campaign)
    return 0


def _cancel(campaign: Campaign, as_json: bool) -> int:
    count = campaign.cancel("cancelled by hand", running=True)
    if as_json:
        output.document({"cancelled": count})
    else:
        output.suggest(
            f"Cancelled {counted(count, 'task')}. `ledger collect` ends any that was running."
        )
    return 0


def _explain_nothing(campaign: Campaign) -> None:
    from ledger.state.standing import standing

    say("Nothing to submit.", err=True)
    for stage in campaign.stages:
        state, reason = standing(stage)
        if state == "open":
            reason = "no cell is free; see `ledger status`"
        output.suggest(f"  {stage.name}: {state}" + (f" ({reason})" if reason else ""), err=True)


COMMANDS = [submit]
