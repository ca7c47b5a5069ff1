import textwrap

import pytest

from ledger.protocol.faults import Faults
from ledger.protocol.load import load

EXAMPLE = """\
name: dropout-check
question: Does dropout help on the small split?
document: dropout-check.md          # optional prose, frozen byte for byte
limits: [Says nothing about other data sets.]
cites:
  author: {repository: example/net, revision: 6b253fd8a5d267535f58ab79992256ef10031ceb}
code: [train.py, src/]
inputs:
  train: data/train.npz
  test: {path: data/test.npz, sealed: true}
stages:
  screen:
    role: development
    run: train:main
    params: {epochs: 3}
    grid: {rate: [0.1, 0.3, 0.5]}
    seeds: {seed: 0}
    metrics: [accuracy, loss]
    let: {tried: cells()}
    select:
      rate:
        value: tried.rate
        where: tried.state == "ok"
        order: [-tried.accuracy, tried.rate]
        otherwise: 0.1
  confirm:
    after: [screen]
    run: train:main
    params: {epochs: 3, rate: {selected: screen.rate}}
    grid: {arm: [plain, dropout]}
    seeds: {seed: [11, 12, 13, 14, 15], data_seed: 6100}
    metrics: [accuracy, loss]
    opens: [test]
    together: [seed]
    wall_cap: 48h
    retries: 2
    let:
      plain: cells(arm="plain")
      dropout: cells(arm="dropout")
    gates:
      finishes: all(cells().state == "ok")
      every_seed: all(dropout.accuracy > plain.accuracy)
      margin: lower_bound(dropout.accuracy - plain.accuracy, 0.95) >= 1
      one_revision: same(cells().revision)
    outcomes: {pass: adopt, fail: keep_plain}
"""


class Study:
    """A folder with the files that the example names, in which to load protocols."""

    example = EXAMPLE

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "study.yaml"
        for name in ("src", "data"):
            (folder / name).mkdir()
        for name in ("train.py", "data/train.npz", "data/test.npz", "dropout-check.md"):
            (folder / name).write_bytes(b"prose\r\n")

    def load(self, text, **options):
        self.path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(self.path, **options)

    def faults(self, text, **options):
        with pytest.raises(Faults) as caught:
            self.load(text, **options)
        return caught.value.faults

    def around(self, body):
        """A protocol whose one stage has these keys, from line 4 on."""
        runs = any(line.startswith(("run", "command")) for line in body.splitlines())
        body += "" if runs else "\nrun: train:main"
        return "name: study\nstages:\n  main:\n" + textwrap.indent(body, "    ") + "\n"

    def stage(self, body):
        return self.load(self.around(body)).protocol.stages["main"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("my étude"))
