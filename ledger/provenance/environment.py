"""The Python that cells run in: which one, and what it has installed."""

from __future__ import annotations

import ast
import os
import re
import shutil
import subprocess
import sys

from ledger.canonical import Json
from ledger.errors import BadInput

# Settings that change arithmetic or ordering. Nothing else is recorded, as records are exported.
VARIABLES = (
    "ATEN_CPU_CAPABILITY",
    "CUBLAS_WORKSPACE_CONFIG",
    "JAX_DEFAULT_MATMUL_PRECISION",
    "JAX_ENABLE_X64",
    "MKL_CBWR",
    "NVIDIA_TF32_OVERRIDE",
    "OPENBLAS_CORETYPE",
    "PYTHONHASHSEED",
    "PYTHONOPTIMIZE",
    "TF_CUDNN_DETERMINISTIC",
    "TF_DETERMINISTIC_OPS",
    "TF_ENABLE_ONEDNN_OPTS",
    "TORCHDYNAMO_DISABLE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_COMPILE_DISABLE",
)

_OLDEST = (3, 8)
_PATIENCE_SECONDS = 120
_MARK = "ledger-environment:"  # start-up hooks may print too
_PROBE = f"""
import os, sys
print("\\n{_MARK}" + ascii((
    tuple(sys.version_info[:2]), sys.version.split()[0], sys.implementation.name,
    sys.platform + "-" + os.uname().machine, [str(entry) for entry in sys.path if entry])))
"""
_DISTRIBUTION = re.compile(r"([^-]+)(?:-([^-]+))?.*\.(?:dist-info|egg-info|egg)")


def find_python(option: str | None) -> str:
    """`--python`, else the active environment's, else ours.

    Links are never resolved: a virtual environment's Python is a link that leads out of it.
    """
    if option is not None:
        path = os.path.expanduser(option)
        found = _python_in(path) or shutil.which(path)
        if found is None:
            raise BadInput(
                f"--python {option}: no such program or environment. "
                "Give a program's name, its path, or an environment's folder."
            )
        return os.path.abspath(found)
    virtual, conda = os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")
    if virtual and not _python_in(virtual):
        raise BadInput(
            f"The active virtual environment, {virtual}, has no Python that runs. "
            "Make it again, deactivate it, or choose another with --python."
        )
    active = [python for folder in (virtual, conda) if folder and (python := _python_in(folder))]
    # With one activated inside the other, the shell's own `python` tells which came last.
    first = shutil.which("python")
    return os.path.abspath(first if first in active else next(iter(active), sys.executable))


def describe_python(python: str) -> Json:
    """What bears on results and is the same on two equal hosts."""
    release, version, implementation, platform, search_path = _probe(python)
    if release < _OLDEST:
        raise BadInput(f"{python} is Python {version}. Choose 3.8 or later with --python.")
    packages: dict[str, str] = {}
    for folder in search_path:
        packages = _packages(folder) | packages  # the first on the path is the one imported
    return {
        "python": version,
        "implementation": implementation,
        "platform": platform,
        "packages": dict(sorted(packages.items())),
        "variables": {name: os.environ[name] for name in VARIABLES if name in os.environ},
    }


def _python_in(folder: str) -> str | None:
    names = (os.path.join(folder, name) for name in ("bin/python", "bin/python3", "python"))
    return next(filter(None, map(shutil.which, names)), None)


def _probe(python: str) -> tuple[tuple[int, int], str, str, str, list[str]]:
    try:
        done = subprocess.run(
            [python, "-c", _PROBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except OSError as error:
        cause = error.strerror
    except subprocess.TimeoutExpired:
        cause = f"no answer in {_PATIENCE_SECONDS} s"
    else:
        if answer := re.search(rf"^{_MARK}(.*)", done.stdout, re.MULTILINE):
            release, version, implementation, platform, path = ast.literal_eval(answer[1])
            return release, version, implementation, platform, path
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    raise BadInput(f"{python} does not run as Python 3 ({cause}). Choose another with --python.")


def _packages(folder: str) -> dict[str, str]:
    """Versions come from names alone where they can: reading metadata is many times slower."""
    try:
        names = [os.path.basename(folder)] if folder.endswith(".egg") else os.listdir(folder)
    except OSError:
        return {}
    packages = {}
    for name in sorted(names):
        # pip renames what it is removing to start with "~".
        if not name.startswith("~") and (match := _DISTRIBUTION.fullmatch(name)):
            project = re.sub(r"[_.]+", "-", match[1]).lower()
            packages[project] = match[2] or _stated_version(f"{folder}/{name}/PKG-INFO")
    return packages


def _stated_version(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as lines:
            return next(line[8:].strip() for line in lines if line.startswith("Version:"))
    except (OSError, StopIteration):
        return "unknown"
