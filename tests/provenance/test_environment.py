import os
import platform
import sys
import venv

import pytest

from ledger.errors import BadInput
from ledger.provenance.environment import describe_python, find_python


@pytest.fixture
def bare(tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    venv.create(tmp_path / "an env", symlinks=True)
    return tmp_path / "an env"


def test_the_option_comes_before_the_active_environment_and_that_before_ours(bare, monkeypatch):
    python = str(bare / "bin/python")
    assert find_python(None) == sys.executable
    for name in ("CONDA_PREFIX", "VIRTUAL_ENV"):
        with monkeypatch.context() as patch:
            patch.setenv(name, str(bare))
            assert find_python(None) == python
            assert find_python(sys.executable) == sys.executable
    monkeypatch.chdir(bare.parent)
    monkeypatch.setenv("PATH", str(bare / "bin"))
    assert {find_python(option) for option in ("an env", "an env/bin/python", "python")} == {python}


def test_of_two_active_environments_the_later_wins(bare, tmp_path, monkeypatch):
    venv.create(tmp_path / "conda", symlinks=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(bare))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    monkeypatch.setenv("PATH", f"{tmp_path}/conda/bin:{bare}/bin")
    assert find_python(None) == f"{tmp_path}/conda/bin/python"


def test_a_python_that_is_missing_or_broken(tmp_path, monkeypatch):
    with pytest.raises(BadInput, match="no such program or environment"):
        find_python(str(tmp_path))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path))
    with pytest.raises(BadInput, match="has no Python that runs"):
        find_python(None)
    broken = tmp_path / "python"
    with pytest.raises(BadInput, match="No such file"):
        describe_python(str(broken))
    broken.write_text("#!/bin/sh\necho 'libpython is gone' >&2; exit 127")
    broken.chmod(0o755)
    with pytest.raises(BadInput, match="libpython is gone"):
        describe_python(str(broken))


def test_the_description_is_of_that_python_and_holds_no_secret(bare, tmp_path, monkeypatch):
    (site,) = bare.glob("lib/*/site-packages")
    for name in ("torch-2.11.0+cpu.dist-info", "Old.Style-1.0-py3.8.egg-info", "~ip-1.dist-info"):
        (site / name).mkdir()
    (site / "mine.egg-info").mkdir()
    (site / "mine.egg-info/PKG-INFO").write_text("Name: mine\nVersion: 0.3\n")
    (site / "noisy.pth").write_text("import sys; sys.stdout.write('welcome')\n")
    (site / "numpy-1.0.dist-info").mkdir()
    (tmp_path / "first/numpy-2.0.dist-info").mkdir(parents=True)
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "first"))
    for name in ("PYTHONHASHSEED", "HF_TOKEN", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
    assert describe_python(find_python(str(bare))) == {
        "python": platform.python_version(),
        "implementation": sys.implementation.name,
        "platform": f"{sys.platform}-{platform.machine()}",
        "packages": {"mine": "0.3", "numpy": "2.0", "old-style": "1.0", "torch": "2.11.0+cpu"},
        "variables": {"PYTHONHASHSEED": "1"},
    }
