import gc
import os
import signal

import pytest
from support.project import Project

# A suite that was started in the background ignores Ctrl-C, and so would the commands that it runs.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Tests run side by side, where torch's spinning threads make each many times slower.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait on a lock, a clock or Slurm."""
    return (yield) + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares the garbage collector from going through torch and SciPy again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path)
    # `project.api` works in this process, which must look to it as a command's would.
    for name in os.environ.keys() - made.env.keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("OUTSIDE", made.env["OUTSIDE"])
    yield made
    made.close()
