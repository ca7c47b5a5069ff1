"""Running outside the queue, as a worker would: a runner's import, or a single cell."""

from __future__ import annotations

import contextlib
import select
from collections.abc import Callable, Iterator
from dataclasses import asdict

from ledger.canonical import Json
from ledger.errors import BadInput, Stopped
from ledger.execution import spool
from ledger.execution.capture import read_from
from ledger.execution.devices import Devices
from ledger.execution.local import LocalExecutor, fault_of
from ledger.execution.ticket import Job, Setup, Ticket
from ledger.protocol.model import Stage
from ledger.store.layout import Layout
from ledger.wording import counted


def probe(layout: Layout, setup: Setup) -> str | None:
    """Why the runner would not start from this snapshot, if it would not."""
    with _executor(layout) as executor:
        executor.send({"probe": setup})
        answer = executor.answer()
    if fault := fault_of(answer):
        raise fault
    return answer["error"] if answer else "its import was killed"


@contextlib.contextmanager
def on_devices(setup: Setup, spec: Stage, gpu: str | None, share: bool) -> Iterator[Setup]:
    """The setup with the GPUs that a worker would give it, reserved meanwhile."""
    with contextlib.closing(Devices(gpu, None, share)) as devices:
        needed = devices.needed(spec.gpus)
        gpus = next(filter(devices.acquire, devices.combinations(needed)), None)
        if gpus is None:
            why = "; ".join(devices.waits.values()) or f"there are {len(devices.gpus)} here"
            raise BadInput(
                f"This cell needs {counted(needed, 'GPU')}, but {why}. See --gpu and --share."
            )
        yield setup | {"gpus": [asdict(card) for card in gpus]}


def run_once(
    layout: Layout,
    id: str,
    setup: Setup,
    params: Json,
    cap: float | None,
    on_output: Callable[[bytes], None] = lambda output: None,
) -> Json:
    """One attempt, whose files go to `layout.attempt(id, 0)`. Writes no row.

    Returns what an attempt's row would hold, with the `record` and the `environment` inline.
    """
    job = Job(index=0, params=params)
    if cap is not None:
        job["cap"] = cap
    log, shown = layout.attempt(id, 0).log, 0
    with _executor(layout) as executor:
        executor.send(Ticket(claim=id, setup=setup, jobs=[job]))
        answered = False
        while not answered:
            answered = bool(select.select([executor], [], [], 0.1)[0])
            if output := read_from(log, shown):
                shown += len(output)
                on_output(output)
        answer = executor.answer()
    reading = spool.read(layout.spool(id), id)
    layout.spool(id).unlink(missing_ok=True)
    if fault := fault_of(answer):
        raise fault
    if not reading.finished:
        raise Stopped("The executor was killed before the cell ended.")
    attempt = reading.finished[0] | {"environment": reading.environments[0]}
    del attempt["index"]
    return attempt


@contextlib.contextmanager
def _executor(layout: Layout) -> Iterator[LocalExecutor]:
    with contextlib.closing(LocalExecutor(layout)) as executor:
        try:
            yield executor
        except BaseException:
            executor.interrupt()
            raise
