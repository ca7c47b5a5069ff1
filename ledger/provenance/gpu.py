"""NVIDIA GPUs, seen through NVML and named by UUID. Nothing here starts CUDA."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ledger.canonical import Json
from ledger.errors import BadInput


@dataclass(frozen=True)
class Gpu:
    """A card or a MIG slice. `index` is the card's in nvidia-smi."""

    index: int
    uuid: str
    name: str
    driver: str


@dataclass(frozen=True)
class _Slice:
    gpu: Gpu
    number: int  # "Device N" in nvidia-smi -L
    old_name: str  # MIG-<card's UUID>/<GPU instance>/<compute instance>


@dataclass(frozen=True)
class _Card:
    gpu: Gpu
    bus: tuple[int, int, int]
    slices: list[_Slice] | None  # None outside MIG mode

    @property
    def usable(self) -> list[Gpu]:
        return [self.gpu] if self.slices is None else [part.gpu for part in self.slices]


class _NoDriver(BadInput):
    pass


def visible() -> list[Gpu]:
    """The cards and slices that this process may use."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "unset").strip() in ("", "-1"):
        return []
    try:
        return _allowed(_cards())
    except _NoDriver:
        return []


def resolve(option: str) -> list[Gpu]:
    """What `--gpu` names: "all", or indices, UUIDs and slices ("0:1") with commas between."""
    cards = _cards()
    allowed = _allowed(cards)
    if option.strip().lower() == "all":
        chosen = allowed or [gpu for card in cards for gpu in card.usable]
        if not chosen:
            raise BadInput("--gpu all: the driver shows no usable GPU. Check nvidia-smi -L.")
    else:
        chosen = [_choose(word.strip(), cards) for word in option.split(",")]
    for gpu in chosen:
        if gpu not in allowed:
            raise BadInput(
                f"GPU {gpu.index} ({gpu.uuid}) is outside CUDA_VISIBLE_DEVICES="
                f"{os.environ.get('CUDA_VISIBLE_DEVICES')}, which allows {_listed(allowed)}. "
                "Stay inside it, or unset it."
            )
        if chosen.count(gpu) > 1:
            raise BadInput(f"--gpu {option} names {gpu.uuid} twice. Name each GPU once.")
    return chosen


def other_processes(gpu: Gpu) -> list[int]:
    """Who computes on it, by the host's process ids. Empty where the driver will not tell."""
    with _nvml() as nvml:
        handle = nvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
        try:
            running = nvml.nvmlDeviceGetComputeRunningProcesses(handle)
        except (nvml.NVMLError_NotSupported, nvml.NVMLError_NoPermission):
            return []
        except nvml.NVMLLibraryMismatchError:  # not an NVMLError
            raise BadInput(
                f"NVIDIA driver {gpu.driver} is too old to tell who else uses GPU {gpu.index}. "
                "Update it, or pass --share."
            ) from None
        return sorted({process.pid for process in running} - {os.getpid()})


def usage(uuid: str) -> Json | None:
    """Utilisation in percent (None for a slice) and memory in bytes. None if it is not here."""
    try:
        with _nvml() as nvml:
            handle = nvml.nvmlDeviceGetHandleByUUID(uuid)
            memory = nvml.nvmlDeviceGetMemoryInfo(handle)
            try:
                busy = nvml.nvmlDeviceGetUtilizationRates(handle).gpu
            except nvml.NVMLError:
                busy = None
            return {"utilisation": busy, "memory_used": memory.used, "memory_total": memory.total}
    except BadInput:
        return None


def reserve(gpu: Gpu) -> int | None:
    """Lock a GPU against other workers until the returned descriptor is closed."""
    path = os.path.join(tempfile.gettempdir(), f"ledger-{gpu.uuid.replace('/', '-')}.lock")
    try:
        if not os.path.lexists(path):
            # Others must never see the file before it is open to them.
            with tempfile.NamedTemporaryFile() as draft, contextlib.suppress(FileExistsError):
                os.fchmod(draft.fileno(), 0o666)
                os.link(draft.name, path)
        # Linux refuses O_CREAT on another user's file in /tmp.
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except OSError as error:
        raise BadInput(
            f"Cannot open the GPU's lock file {path}: {error.strerror}. "
            "Have its owner remove it, or set TMPDIR to a folder that all workers can write to."
        ) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


@contextlib.contextmanager
def _nvml() -> Iterator[Any]:
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            yield pynvml
        finally:
            pynvml.nvmlShutdown()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        raise _NoDriver(
            "This machine has no NVIDIA driver running. Leave out --gpu to work on the CPU."
        ) from None
    except pynvml.NVMLError as error:
        # Falling back to the CPU unasked would record results from the wrong device.
        raise BadInput(
            f"The NVIDIA driver failed: {error}. Check nvidia-smi, "
            "or set CUDA_VISIBLE_DEVICES to nothing to work on the CPU."
        ) from None


def _cards() -> list[_Card]:
    cards = []
    with _nvml() as nvml:
        driver = nvml.nvmlSystemGetDriverVersion()
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                handle = nvml.nvmlDeviceGetHandleByIndex(index)
            except nvml.NVMLError_NoPermission:  # another job's card, which CUDA skips too
                continue
            uuid, name = nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle)
            gpu = Gpu(index, uuid, name, driver)
            pci = nvml.nvmlDeviceGetPciInfo(handle)
            cards.append(_Card(gpu, (pci.domain, pci.bus, pci.device), _slices(nvml, handle, gpu)))
    return cards


def _slices(nvml: Any, card: Any, whole: Gpu) -> list[_Slice] | None:
    try:
        if nvml.nvmlDeviceGetMigMode(card)[0] != nvml.NVML_DEVICE_MIG_ENABLE:
            return None
    except (nvml.NVMLError_NotSupported, nvml.NVMLError_FunctionNotFound):
        return None
    slices = []
    for number in range(nvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with contextlib.suppress(nvml.NVMLError_NotFound, nvml.NVMLError_NoPermission):
            handle = nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, number)
            uuid, name = nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle)
            instance = nvml.nvmlDeviceGetGpuInstanceId(handle)
            old_name = f"MIG-{whole.uuid}/{instance}/{nvml.nvmlDeviceGetComputeInstanceId(handle)}"
            slices.append(_Slice(Gpu(whole.index, uuid, name, whole.driver), number, old_name))
    return slices


def _allowed(cards: list[_Card]) -> list[Gpu]:
    """CUDA_VISIBLE_DEVICES as CUDA reads it: up to the first entry that names nothing."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return [gpu for card in cards for gpu in card.usable]
    by_bus = sorted(cards, key=lambda card: card.bus)
    allowed: list[Gpu] = []
    positions = set()
    for word in (word.strip() for word in setting.split(",")):
        if (digits := re.match(r"[0-9]{1,9}", word)) and int(digits[0]) < len(cards):
            positions.add(int(digits[0]))
            gpu = by_bus[int(digits[0])].gpu
        elif len(matches := _by_uuid(word, cards)) == 1:
            gpu = matches[0]
        else:
            break
        # Given a whole card in MIG mode, CUDA takes its first slice.
        allowed += next((card.usable[:1] for card in cards if card.gpu == gpu), [gpu])
    # By default CUDA counts the fastest card first, by a rule that NVML does not expose.
    mixed = len({card.gpu.name for card in cards}) > 1
    by_speed = os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    if mixed and by_speed and 0 < len(positions) < len(cards):
        raise BadInput(
            f"CUDA_VISIBLE_DEVICES={setting} is ambiguous: this machine has different kinds of "
            "GPU, which CUDA and nvidia-smi may number differently. Set CUDA_DEVICE_ORDER="
            "PCI_BUS_ID to count as nvidia-smi does, or list UUIDs from nvidia-smi -L."
        )
    return list(dict.fromkeys(allowed))


def _by_uuid(word: str, cards: list[_Card]) -> list[Gpu]:
    start = word.lower()
    if not start.startswith(("gpu-", "mig-")):
        return []
    slices = [part for card in cards for part in card.slices or []]
    everything = [card.gpu for card in cards] + [part.gpu for part in slices]
    return [part.gpu for part in slices if part.old_name.lower() == start] or [
        gpu for gpu in everything if gpu.uuid.lower().startswith(start)
    ]


def _choose(word: str, cards: list[_Card]) -> Gpu:
    numbered = {str(card.gpu.index): card.gpu for card in cards}
    for card in cards:
        numbered |= {f"{card.gpu.index}:{part.number}": part.gpu for part in card.slices or []}
    matches = [numbered[word]] if word in numbered else _by_uuid(word, cards)
    if len(matches) > 1:
        raise BadInput(f"--gpu {word} could be {_listed(matches)}. Give more of the UUID.")
    if not matches:
        raise BadInput(
            f"--gpu: there is no GPU {word!r} here. Give an index or a UUID as nvidia-smi -L "
            f"shows them: {_listed([card.gpu for card in cards])}."
        )
    for card in cards:
        if card.gpu == matches[0] and card.slices is not None:
            raise BadInput(
                f"GPU {card.gpu.index} is in MIG mode, so it cannot be used whole. Name one of its "
                f"slices: {', '.join(gpu.uuid for gpu in card.usable) or 'it has none yet'}."
            )
    return matches[0]


def _listed(gpus: list[Gpu]) -> str:
    return ", ".join(f"{gpu.index} ({gpu.name}, {gpu.uuid})" for gpu in gpus) or "none"
