import importlib.util
import inspect
import json
import os
import sys
import tempfile
from pathlib import Path

import pynvml
import pytest

from ledger.errors import BadInput
from ledger.provenance import gpu

FAKE = Path(__file__).parents[1] / "support/fake_nvml/pynvml.py"
THREE = [{"uuid": "GPU-aa11"}, {"uuid": "GPU-aa22"}, {"uuid": "GPU-bb33"}]
SLICED = [THREE[0], {"uuid": "GPU-cc", "mig": [{"uuid": "MIG-11"}, None, {"uuid": "MIG-22"}]}]


def uuids(gpus):
    return [one.uuid for one in gpus]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("pynvml", FAKE)
    fake = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(fake)
    monkeypatch.setitem(sys.modules, "pynvml", fake)
    monkeypatch.setenv("FAKE_NVML", str(tmp_path / "nvml.json"))
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)

    def configure(gpus, visible=None, **rest):
        (tmp_path / "nvml.json").write_text(json.dumps({"gpus": gpus, **rest}))
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    return configure


def test_the_stand_in_has_only_what_the_real_library_has(machine):
    fake = vars(sys.modules["pynvml"])
    names = [name for name in fake if name.lower().startswith("nvml")]
    assert len(names) > 20 and [name for name in names if not hasattr(pynvml, name)] == []
    for name in (name for name in names if name.startswith("nvml")):
        inspect.signature(getattr(pynvml, name)).bind(*inspect.signature(fake[name]).parameters)


@pytest.mark.parametrize("error", ["LibraryNotFound", "DriverNotLoaded"])
def test_no_driver(machine, error):
    machine([], init_error=error)
    assert (gpu.visible(), gpu.usage("GPU-aa11")) == ([], None)
    with pytest.raises(BadInput, match="no NVIDIA driver"):
        gpu.resolve("0")


def test_a_broken_driver_does_not_pass_for_a_cpu_machine(machine):
    machine(THREE, init_error="LibRmVersionMismatch")
    with pytest.raises(BadInput, match="driver failed"):
        gpu.visible()
    machine(THREE, visible="", init_error="LibRmVersionMismatch")
    assert gpu.visible() == []


@pytest.mark.parametrize(
    ("cards", "setting", "expected"),
    [
        (THREE, None, ["GPU-aa11", "GPU-aa22", "GPU-bb33"]),
        (THREE, "2, 0", ["GPU-bb33", "GPU-aa11"]),
        (THREE, "0,2,-1,1", ["GPU-aa11", "GPU-bb33"]),
        (THREE, "1,7,0", ["GPU-aa22"]),
        (THREE, "GPU-b,GPU-aa22", ["GPU-bb33", "GPU-aa22"]),
        (THREE, "GPU-aa", []),
        (THREE, "NoDevFiles", []),
        (SLICED, None, ["GPU-aa11", "MIG-11", "MIG-22"]),
        (SLICED, "MIG-22", ["MIG-22"]),
        (SLICED, "MIG-GPU-cc/3/0", ["MIG-22"]),
        (SLICED, "1", ["MIG-11"]),
        ([THREE[0] | {"bus": 9}, THREE[1]], "0", ["GPU-aa22"]),
        ([THREE[0] | {"error": "NoPermission"}, THREE[1]], "0", ["GPU-aa22"]),
    ],
)
def test_what_is_visible(machine, cards, setting, expected):
    machine(cards, setting)
    assert uuids(gpu.visible()) == expected


def test_indices_among_different_cards_are_not_guessed(machine, monkeypatch):
    mixed = [THREE[0] | {"name": "NVIDIA T400"}, THREE[1]]
    for setting, count in [("0,1", 2), ("GPU-aa22", 1)]:
        machine(mixed, setting)
        assert len(gpu.visible()) == count
    machine(mixed, "0")
    with pytest.raises(BadInput, match="CUDA_DEVICE_ORDER=PCI_BUS_ID"):
        gpu.visible()
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert uuids(gpu.visible()) == ["GPU-aa11"]


def test_the_option_counts_as_nvidia_smi_does(machine):
    machine(THREE, "2,1", driver="570.1")
    assert gpu.resolve("1") == [gpu.Gpu(1, "GPU-aa22", "NVIDIA H100", "570.1")]
    for option in ("2, 1", "all", "GPU-bb,GPU-aa22"):
        assert uuids(gpu.resolve(option)) == ["GPU-bb33", "GPU-aa22"]


def test_slices_by_uuid_or_number(machine):
    machine(SLICED)
    assert uuids(gpu.resolve("MIG-11,1:2")) == ["MIG-11", "MIG-22"]


@pytest.mark.parametrize(
    ("cards", "setting", "option", "message"),
    [
        (THREE, None, "7", r"no GPU '7' here.* 2 \(NVIDIA H100, GPU-bb33\)"),
        (THREE, None, "", "no GPU ''"),
        (THREE, None, "GPU-aa", "more of the UUID"),
        (THREE, None, "0,GPU-aa11", "twice"),
        (THREE, "1", "0", r"outside CUDA_VISIBLE_DEVICES=1, which allows 1 \("),
        (THREE, "", "all", "outside CUDA_VISIBLE_DEVICES=, which allows none"),
        (SLICED, None, "1", "MIG mode.*MIG-11, MIG-22"),
        ([], None, "all", "no usable GPU"),
    ],
)
def test_options_that_cannot_be_met(machine, cards, setting, option, message):
    machine(cards, setting)
    with pytest.raises(BadInput, match=message):
        gpu.resolve(option)


def test_usage_and_other_processes(machine):
    busy = {"processes": [os.getpid(), 4242], "utilisation": 90, "memory_used": 1}
    machine([SLICED[0] | busy | {"memory_total": 2}, SLICED[1]])
    assert [gpu.other_processes(one) for one in gpu.visible()] == [[4242], [], []]
    assert gpu.usage("GPU-aa11") == {"utilisation": 90, "memory_used": 1, "memory_total": 2}
    assert gpu.usage("MIG-11")["utilisation"] is None
    assert gpu.usage("GPU-elsewhere") is None


def test_a_driver_too_old_to_list_processes(machine):
    machine(THREE, old_driver=True)
    with pytest.raises(BadInput, match=r"too old.*--share"):
        gpu.other_processes(gpu.visible()[0])


def test_one_worker_a_card(machine, tmp_path, monkeypatch):
    machine(THREE)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    first, second, _ = gpu.visible()
    held = [gpu.reserve(first), gpu.reserve(second)]
    assert gpu.reserve(first) is None
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("*.lock")] == [0o666] * 2
    for descriptor in held:
        os.close(descriptor)
    os.close(gpu.reserve(first))
