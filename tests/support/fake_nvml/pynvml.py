"""A stand-in for nvidia-ml-py. Put this folder on PYTHONPATH and name a JSON file in FAKE_NVML.

The file is read at every call, so a test can change the machine while a worker runs (replace
the file atomically). Without FAKE_NVML there is no driver. Only "gpus" and "uuid" are required:

    {
      "driver": "550.54.15",
      "init_error": "DriverNotLoaded",      nvmlInit raises NVMLError_<this>
      "old_driver": true,                   it lacks the call that lists processes
      "gpus": [                             in nvidia-smi's order
        {
          "uuid": "GPU-aaaa", "name": "NVIDIA H100",
          "bus": 7,                         PCI bus; default: the index
          "processes": [4242],              pids that compute on it
          "utilisation": 0, "memory_used": 0, "memory_total": 85899345920,
          "error": "NoPermission",          asking for its handle raises NVMLError_<this>
          "mig": [{"uuid": "MIG-bbbb"}]     MIG mode; slices take the same keys; null is a gap
        }
      ]
    }

Slice N is GPU instance N + 1, compute instance 0.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace

NVML_DEVICE_MIG_ENABLE = 1

_sessions = 0


class NVMLError(Exception):
    def __str__(self):
        return type(self).__name__.removeprefix("NVMLError_")


class NVMLLibraryMismatchError(Exception):
    pass


_ERRORS = {
    name: type(f"NVMLError_{name}", (NVMLError,), {})
    for name in (
        *("DriverNotLoaded", "FunctionNotFound", "GpuIsLost", "InvalidArgument"),
        *("LibRmVersionMismatch", "LibraryNotFound", "NoPermission", "NotFound"),
        *("NotSupported", "Uninitialized", "Unknown"),
    )
}
globals().update({error.__name__: error for error in _ERRORS.values()})


def _read():
    return json.loads(Path(os.environ["FAKE_NVML"]).read_text())


def _machine():
    if not _sessions:
        raise _ERRORS["Uninitialized"]
    return _read()


def _device(handle):
    index, number = handle
    card = _machine()["gpus"][index]
    return card if number is None else card["mig"][number]


def _checked(handle):
    if error := _device(handle).get("error"):
        raise _ERRORS[error]
    return handle


def nvmlInit():
    global _sessions
    error = _read().get("init_error") if "FAKE_NVML" in os.environ else "LibraryNotFound"
    if error:
        raise _ERRORS[error]
    _sessions += 1


def nvmlShutdown():
    global _sessions
    _machine()
    _sessions -= 1


def nvmlSystemGetDriverVersion():
    return _machine().get("driver", "550.54.15")


def nvmlDeviceGetCount():
    return len(_machine()["gpus"])


def nvmlDeviceGetHandleByIndex(index):
    if not 0 <= index < nvmlDeviceGetCount():
        raise _ERRORS["InvalidArgument"]
    return _checked((index, None))


def nvmlDeviceGetHandleByUUID(uuid):
    for index, card in enumerate(_machine()["gpus"]):
        for number, device in [(None, card), *enumerate(card.get("mig", []))]:
            if device and device["uuid"] == uuid:
                return _checked((index, number))
    raise _ERRORS["NotFound"]


def nvmlDeviceGetUUID(handle):
    return _device(handle)["uuid"]


def nvmlDeviceGetName(handle):
    return _device(handle).get("name", "NVIDIA H100")


def nvmlDeviceGetPciInfo(handle):
    return SimpleNamespace(domain=0, bus=_device(handle).get("bus", handle[0]), device=0)


def nvmlDeviceGetMigMode(handle):
    if "mig" not in _device(handle):
        raise _ERRORS["NotSupported"]
    return [NVML_DEVICE_MIG_ENABLE, NVML_DEVICE_MIG_ENABLE]


def nvmlDeviceGetMaxMigDeviceCount(handle):
    return 7 if "mig" in _device(handle) else 0


def nvmlDeviceGetMigDeviceHandleByIndex(handle, number):
    slices = _device(handle)["mig"]
    if number >= len(slices) or slices[number] is None:
        raise _ERRORS["NotFound"]
    return _checked((handle[0], number))


def nvmlDeviceGetGpuInstanceId(handle):
    return handle[1] + 1


def nvmlDeviceGetComputeInstanceId(handle):
    return 0


def nvmlDeviceGetComputeRunningProcesses(handle):
    if _machine().get("old_driver"):
        raise NVMLLibraryMismatchError
    return [SimpleNamespace(pid=pid) for pid in _device(handle).get("processes", [])]


def nvmlDeviceGetMemoryInfo(handle):
    device = _device(handle)
    used, total = device.get("memory_used", 0), device.get("memory_total", 80 * 2**30)
    return SimpleNamespace(used=used, total=total, free=total - used)


def nvmlDeviceGetUtilizationRates(handle):
    device = _device(handle)
    if handle[1] is not None or "mig" in device:
        raise _ERRORS["NotSupported"]
    return SimpleNamespace(gpu=device.get("utilisation", 0), memory=0)
