"""`ledger replay`: run a recorded cell again from its frozen code, and note how far it agrees."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ledger.api import recorded
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.execution import once, setups, stored_runner
from ledger.execution.ticket import Setup
from ledger.provenance.environment import find_python
from ledger.provenance.hashes import HashCache
from ledger.provenance.inputs import identify
from ledger.registry import replays
from ledger.registry.registry import Registry
from ledger.registry.replays import RecordedCell
from ledger.state.outline import FrozenStage
from ledger.store.layout import Layout
from ledger.wording import listed, short, size


@dataclass(frozen=True)
class ReplayOptions:
    bundle: Path | None = None
    inputs: Mapping[str, Path] = field(default_factory=dict)
    python: str | None = None
    gpu: str | None = None
    share: bool = False


def require_outside(layout: Layout, bundle: Path) -> None:
    """Ask this before making the ledger: a bundle with one more file no longer verifies."""
    if layout.folder.is_relative_to(bundle.resolve()):
        raise BadInput(
            f"The replay would go on record in {layout.folder}, inside the bundle, which must "
            "stay as it is. Run it from another folder, or name a ledger with --ledger DIR."
        )


def replay_cell(
    registry: Registry,
    id: str,
    options: ReplayOptions,
    on_start: Callable[[Json], None] = lambda body: None,
    on_output: Callable[[bytes], None] = lambda output: None,
) -> Json:
    """Returns the row that ends the replay. Whatever comes of it, no record changes."""
    with contextlib.ExitStack() as stack:
        if options.bundle is None:
            subject = recorded.in_ledger(registry, id)
        else:
            require_outside(registry.layout, options.bundle)
            subject = stack.enter_context(recorded.in_bundle(options.bundle, id))
        spec = subject.stage.spec
        replays.require_record(registry, subject)
        setup = _setup(registry, subject, options)
        # A GPU that happens to be here must not change the arithmetic of a CPU cell.
        gpu = options.gpu or (None if subject.last_attempt["environment"]["gpus"] else "none")
        setup = stack.enter_context(once.on_devices(setup, spec, gpu, options.share))
        with registry.writing() as transaction:  # before it runs, so that a kill hides nothing
            begun = replays.begin(transaction, subject, spec.bundled and not setup["bundled"])
        on_start(begun.body)
        params = subject.cell.body["params"]
        attempt = once.run_once(registry.layout, begun.id, setup, params, spec.wall_cap, on_output)
    with registry.writing() as transaction:
        ended = replays.end(transaction, subject, begun, attempt)
        receipt = str(transaction.receipt)
    folder = str(registry.layout.attempt(begun.id, 0).path)
    return begun.body | ended.body | {"id": ended.id, "folder": folder, "receipt": receipt}


def _setup(registry: Registry, subject: RecordedCell, options: ReplayOptions) -> Setup:
    stage, layout = subject.stage, registry.layout
    spec, tree, place = stage.spec, stage.revision["tree"], stage.entry.body["place"]
    for name in options.inputs.keys() - stage.inputs.keys():
        known = listed(sorted(stage.inputs)) or "none"
        raise BadInput(f"--input {name}: {stage.name} has no such input. It has: {known}.")
    if subject.bundle:
        _require_inputs_given(stage, options)
        place = place | {"folder": place["workdir"]}  # its paths are those of another machine
    python = find_python(options.python)
    setup = setups.setup_of(layout, spec, tree, place, stage.inputs, python, options.inputs)
    setup["objects"] = str(subject.objects.folder)
    # The number of threads can change the order of a sum.
    setup["cores"] = max(min(setup["cores"], subject.last_attempt["cores"]), 1)
    with HashCache(layout.hash_cache) as hashes:
        found = {name: identify(Path(path), hashes) for name, path in setup["inputs"].items()}
    for name, frozen in stage.inputs.items():
        if found[name]["sha256"] != frozen["sha256"]:
            hashes_line = f"its hash: {short(frozen['sha256'])} -> {short(found[name]['sha256'])}"
            bundle = f" --bundle {shlex.quote(str(options.bundle))}" if options.bundle else ""
            again = f"ledger replay {short(subject.cell.id)}{bundle} --input {name}=PATH"
            why = f"the input {name} is not what {stage.name} froze."
            replays.refuse(
                registry, subject, why, [hashes_line], ("Say where the frozen one is", again)
            )
    if spec.bundled and not stored_runner.is_installed(spec.runner, tree):
        return stored_runner.from_stored_source(setup, registry.objects)
    return setup


def _require_inputs_given(stage: FrozenStage, options: ReplayOptions) -> None:
    lacking = [
        f"  --input {name}=PATH  for {each['path']} ({size(each['size'])}, {each['sha256']})"
        for name, each in stage.inputs.items()
        if name not in options.inputs
    ]
    if lacking:
        lead = "A bundle holds only the hashes of its inputs. Say where your copies are:"
        raise BadInput("\n".join([lead, *lacking]))
