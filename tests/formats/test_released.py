"""A ledger or a bundle of any released format opens whole, with the same hashes.

If one of these fails, mend the code or add a migration. Never write the kept files again.
"""

import json
import math
import shutil
from pathlib import Path

import pytest

from ledger.store import schema

KEPT = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
each_format = pytest.mark.parametrize("kept", KEPT, ids=lambda folder: folder.name)


def expected(kept):
    return json.loads((kept / "expected.json").read_text())


def test_the_current_format_is_kept():
    assert str(int(schema.REVISION)) in [folder.name for folder in KEPT]


@each_format
def test_a_ledger_opens_with_the_same_hashes_and_its_work_goes_on(project, kept):
    shutil.unpack_archive(kept / "ledger.zip", project.path / ".ledger")
    receipt = expected(kept)["receipt"]
    assert project.api.receipt() == receipt
    rows = project.api.history(everything=True)
    assert [[row["kind"], row["id"]] for row in rows] == expected(kept)["rows"]
    assert project.states("study/screen") == ["ok", "ok", "timeout", "failed", "nonfinite"]
    odd = project.api.records("study/confirm")[0]["odd"]
    assert repr(odd) == repr([-0.0, 1e16, -math.inf, None, 2**64 - 1, "é"])
    report = project.api.gate("study")
    assert (report["verdict"], report["outcome"]) == ("fail", "keep_plain")
    project.ledger("worker")
    assert project.api.records("sequel")[0]["score"] == 3.25
    project.api.verify(receipt)
    project.api.export("study", project.outside / "again")


@each_format
def test_a_bundle_verifies_against_its_receipt(project, kept):
    found = project.json("verify", kept / "bundle.zip", "--receipt", expected(kept)["receipt"])
    assert found["receipt"] == expected(kept)["receipt"]
