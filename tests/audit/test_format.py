"""docs/format.md is enough to write a verifier: its vectors hold, and it names every field."""

import hashlib
import re
from pathlib import Path

from ledger import canonical
from ledger.audit import chainfile
from ledger.audit.stored import Chain
from ledger.store.chain import GENESIS, link, scope

PAGE = (Path(__file__).parents[2] / "docs/format.md").read_text()


def block(heading):
    return re.search(rf"### {heading}\n.*?```text\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_canonical_vector():
    value = {
        "text": 'é"\n\x7f😀',
        "floats": [1.0, -0.0, 0.0001, 1e-05, 1e15, 1e16, float("nan"), float("-inf")],
        "Seed": 2**64 - 1,
        "none": None,
    }
    assert block("A body").split() == [canonical.dumps(value), canonical.digest(value)]


def test_the_chain_vector(tmp_path):
    text = block("A chain").replace(" ⇥ ", "\t")
    (tmp_path / "chain.tsv").write_text(text)
    (page,) = chainfile.pages(tmp_path / "chain.tsv")
    assert chainfile.lines(page) == text.encode()
    chain = Chain(["demo"])
    chain.follow(page)
    assert f"`{chain.receipt}`" in PAGE

    head = GENESIS
    for row, protocol in zip(page, ["demo", "other", "demo"], strict=True):
        body = {"kind": "note", "protocol": protocol, "text": f"row {row[0]}", "time": 0.5}
        head = link(head, scope(protocol), hashlib.sha256(canonical.dumps(body).encode()).digest())
        assert row[6] == head


def test_every_field_of_every_row_is_described(eventful):
    common = {"kind", "time", "protocol", "stage"}
    described = dict(re.findall(r"^#### `(\w+)`\n(.*?)(?=^#)", PAGE, re.DOTALL | re.MULTILINE))
    for row in eventful.project.api.history(everything=True):
        named = set(re.findall(r"`(\w+)`", described[row["kind"]]))
        assert row["body"].keys() - common <= named, row["kind"]
