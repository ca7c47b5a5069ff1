"""Whether this machine can build the extension modules that torch.compile and Triton need."""

from __future__ import annotations

import os
import shutil
import sysconfig
from pathlib import Path


def can_build(variable: str, default: str) -> bool:
    """With Python's headers, and the compiler that an environment variable names."""
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return has_headers and shutil.which(os.environ.get(variable, default)) is not None
