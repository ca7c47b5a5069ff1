import os

import pytest
from support.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path)
    # `project.api` works in this process, which must look to it as a command's would.
    for name in os.environ.keys() - made.env.keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("OUTSIDE", made.env["OUTSIDE"])
    yield made
    made.close()
