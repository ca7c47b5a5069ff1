"""The bundled protocol, shortened, from p0 to p3 through the real commands."""

import re

import pytest
from support.cifar_files import examples, write_batch, write_training_batches

FILE = "crossover.yaml"
SHORTER = {
    "  # cifar10: ": "  cifar10: ",
    "batch_size: 100": "batch_size: 4\n  train_size: 8\n  probe_size: 2\n  width: 0.03",
    "validation_size: 5000": "validation_size: 4",
    "calibration_size: 64": "calibration_size: 8",
    "free_steps: 20": "free_steps: 2",
    "rate: &rates [0.003, 0.01, 0.03]": "rate: &rates [0.003, 0.01, 1e30]",
    "[101, 102, 103]": "[101]",
    # Stage p0 keeps a fresh process for each cell.
    "\n    metrics: *record": "\n    metrics: *record\n    reuse_process: true",
    "#   metrics: *record": "#   metrics: *record\n  #   reuse_process: true",
}


def uncomment_p3(text):
    before, p3 = text.split("  # p3:")
    before = before.replace("  # cifar10_test:", "  cifar10_test:")
    return before + "  p3:" + p3.replace("\n  # ", "\n  ")


@pytest.mark.timeout(600)  # 81 cells, which a busy machine stretches past the default
def test_p0_to_p3(project):
    project.env["OMP_NUM_THREADS"] = "1"
    write_training_batches(project.path / "data" / "train", examples(20))
    test_set = examples(10, seed=1)
    write_batch(project.path / "data" / "test_batch", test_set)
    project.ledger("init", "--from", "crossover")
    for old, new in SHORTER.items():
        project.edit(FILE, old, new)
    path = project.path / FILE
    path.write_text(re.sub(r"\bepochs: \d+", "epochs: 1", path.read_text()))

    project.ledger("run", FILE)
    api = project.api
    assert api.gate("crossover/p0")["outcome"] == "mechanics_hold"
    assert api.gate("crossover/p2")["outcome"] == "panel_complete"
    tried, panel = api.cells("crossover/p1"), api.cells("crossover/p2")
    assert (len(tried), len(panel)) == (19, 27)
    assert {c["params"]["rate"] for c in tried if c["state"] == "nonfinite"} == {1e30}
    for cell in panel:
        rivals = [c for c in tried if c["params"]["method"] == cell["params"]["method"]]
        winner = max(rivals, key=lambda c: (c["state"] == "ok", c["metrics"]["best_accuracy"]))
        assert cell["params"]["rate"] == winner["params"]["rate"]
        assert cell["metrics"]["test_sha256"] is None

    path.write_text(uncomment_p3(path.read_text()))
    project.ledger("run", FILE)
    assert api.gate("crossover/p3")["outcome"] == "confirmation_complete"
    for earlier, cell in zip(panel, api.cells("crossover/p3"), strict=True):
        assert cell["params"]["rate"] == earlier["params"]["rate"]
        assert cell["metrics"]["test_sha256"] == test_set.sha256()
        assert cell["state"] == "nonfinite" or 0 <= cell["metrics"]["test_accuracy"] <= 100
