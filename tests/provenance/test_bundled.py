import shutil

import pytest

from ledger.errors import BadInput
from ledger.provenance import bundled
from ledger.provenance.code import bundled_snapshot

SOURCES = {
    "__init__.py": "",
    "study/__init__.py": "raise SystemExit('must not be imported')",
    "study/train.py": "def main(cell):\n    from ledger.runners.nets import conv, SOME_NAME",
    "study/unused.py": "import numpy, ledger.cell",
    "nets/__init__.py": "",
    "nets/conv.py": "from ..data.images import load\nfrom . import pool",
    "nets/pool.py": "import ledger.runners.nets.conv",
    "data/__init__.py": "",
    "data/images.py": "",
}
RUNNER = "ledger.runners.study.train:main"


@pytest.fixture
def runners(project, monkeypatch):
    monkeypatch.setattr(bundled, "INSTALLED", project.path)
    runners = project.at("ledger/runners")
    for name, text in SOURCES.items():
        runners.write(name, text=text)
    return runners.write("nets/other.py", "rival/__init__.py", "study/__pycache__/train.pyc")


def test_a_runner_is_its_package_and_what_that_imports(runners, objects):
    taken = bundled_snapshot(RUNNER, objects)
    stored = {name: objects.get(sha) for name, (sha, _, _) in taken.manifest["files"].items()}
    assert stored == {f"ledger/runners/{name}": text.encode() for name, text in SOURCES.items()}
    runners.write("data/images.py", text="changed = True")
    assert bundled_snapshot(RUNNER, None).tree != taken.tree


def test_an_editable_install_and_a_wheel_agree(runners, project):
    wheel = bundled_snapshot(RUNNER, None).tree
    shutil.move(runners.path, project.path / "runners")
    project.link("ledger/runners", "../runners").write("runners/study/notes.txt")
    (project.path / "runners/study/train.py").chmod(0o755)
    assert bundled_snapshot(RUNNER, None).tree == wheel


@pytest.mark.parametrize("module", ["ledger.runners.nope", "ledger.runners", "ledger.runners..x"])
def test_an_unknown_runner(runners, module):
    with pytest.raises(BadInput, match="no bundled runner"):
        bundled_snapshot(f"{module}:main", None)
