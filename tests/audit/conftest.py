"""One ledger in which most things have happened, built once. Tests get copies."""

from types import SimpleNamespace

import pytest
from support.forging import BundleCopy, DatabaseCopy
from support.project import Project

from ledger.errors import Refused

RUNNER = """
import os, time
from pathlib import Path

def main(cell):
    rate, seed = cell.params["rate"], cell.params["seed"]
    print(f"training at {rate}", flush=True)
    cell.report(1, score=0.25)
    crashed = Path(os.environ["OUTSIDE"], "crashed")
    if rate == 1 and not crashed.exists():
        crashed.touch()
        raise RuntimeError("out of memory")
    if rate == 4:
        time.sleep(60)
    if (rate, seed) == (2, 0):
        Path("notes.txt").write_text("a small artifact")
        Path("weights.bin").write_bytes(bytes(2**20 + 1))
        Path(".env").write_text("PASSWORD=made-by-a-cell")
        Path("100%.txt").write_text("an odd name")
        Path("link").symlink_to(crashed)
    if rate == 3:
        print("TRACKER_API_KEY=" + "0123456789abcdef" * 2)
    if seed == 11:
        Path("seen.txt").write_text("I read: " + Path("holdout/labels.txt").read_text())
    return {"score": float("nan") if rate == 3 else rate + seed}
"""
SCREEN = {
    "role": "development",
    "run": "train:main",
    "grid": {"rate": [1, 2, 3, 4]},
    "seeds": {"seed": 0},
    "metrics": ["score"],
    "retries": 0,
    "wall_cap": "2s",
    "let": {"tried": "cells()"},
    "select": {
        "rate": {"value": "tried.rate", "where": "tried.state == 'ok'", "order": ["-tried.score"]}
    },
}
CONFIRM = {
    "after": ["screen"],
    "run": "train:main",
    "params": {"rate": {"selected": "screen.rate"}},
    "seeds": {"seed": [11, 12, 13]},
    "metrics": ["score"],
    "opens": ["holdout"],
    "gates": {"high": "lower_bound(cells().score, 0.95) >= 20"},
    "outcomes": {"pass": "adopt", "fail": "reject"},
}
SEALED = {"holdout": {"path": "holdout", "sealed": True}}


@pytest.fixture(scope="session")
def eventful(tmp_path_factory):
    """`study` fails and `sequel` follows it, unstarted. `private` is no concern of theirs."""
    project = Project(tmp_path_factory.mktemp("eventful"))
    project.env["SERVICE_PASSWORD"] = "from-the-environment"
    project.write("train.py", RUNNER)
    project.write("unrelated.py", "def main(cell):\n    return {'hush': 'unrelated-result'}\n")
    project.write("study.md", "The prose of the study.\n")
    project.write("holdout/labels.txt", "the-sealed-labels")
    project.write("src/spare-labels.txt", "the-sealed-labels")
    project.write("src/.env", "PASSWORD=in-the-project")
    own = {"code": ["train.py", "src"], "inputs": SEALED, "document": "study.md"}

    def freeze(stages, name="study", **top):
        project.api.freeze(project.path / project.protocol(stages, name, **top))

    project.ledger("freeze", project.protocol({"screen": SCREEN | {"retries": 1}}, **own))
    freeze({"screen": SCREEN, "confirm": CONFIRM}, **own)
    frozen = project.api.receipt()
    private = {"run": "unrelated:main", "seeds": {"seed": [7]}, "metrics": ["hush"]}
    freeze({"only": private}, "private", code=["unrelated.py"])
    project.ledger("worker", "--jobs", "1", code=None)
    project.api.retry("study", "the node was full")
    project.ledger("worker")
    with pytest.raises(Refused):
        freeze({"screen": SCREEN, "confirm": CONFIRM | {"seeds": {"seed": [1, 2]}}}, **own)
    again = {"run": "train:main", "params": {"rate": 9}, "seeds": {"seed": [21, 22]}}
    freeze({"again": again | {"metrics": ["score"]}}, "sequel", follows="study", code=["train.py"])
    project.api.note("study", "a last remark")
    bundle = project.outside / "bundle"
    exported = project.api.export("study", bundle)
    yield SimpleNamespace(
        project=project,
        folder=project.path / ".ledger",
        bundle=bundle,
        exported=exported,
        frozen=frozen,
        receipt=project.api.receipt(),
    )
    project.close()


@pytest.fixture
def database_copy(eventful, tmp_path):
    return DatabaseCopy(eventful.folder, tmp_path / ".ledger")


@pytest.fixture
def bundle_copy(eventful, tmp_path):
    return BundleCopy(eventful.bundle, tmp_path / "bundle")


@pytest.fixture(params=["database", "bundle"])
def either_copy(request):
    return request.getfixturevalue(f"{request.param}_copy")
