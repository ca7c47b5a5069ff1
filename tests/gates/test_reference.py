"""The examples of docs/gates.md are valid, and it names every function."""

import re
from pathlib import Path

from gates.gate_tables import grid, unrun
from ruamel.yaml import YAML

from ledger.gates import Rules, check
from ledger.gates.interpreter import FUNCTIONS

PAGE = (Path(__file__).parents[2] / "docs" / "gates.md").read_text(encoding="utf-8")


def test_the_examples_pass_the_check():
    axes = {"arm": ["plain", "dropout"], "seed": range(5)}
    confirm = grid(axes, accuracy=[0] * 10, loss=[0] * 10, p=[0] * 10)
    screen = grid({"method": "ab", "rate": [0.1, 0.3]}, accuracy=[0] * 4, loss=[0] * 4)
    examples = [YAML(typ="safe").load(text) for text in re.findall(r"```yaml(.*?)```", PAGE, re.S)]
    assert len(examples) == 3
    for example in examples:
        table = screen if "select" in example else confirm
        assert check(Rules("s", **example), {"s": unrun(table)}) == []


def test_every_function_is_documented():
    assert [name for name in FUNCTIONS if not re.search(rf"`{name}[(`]", PAGE)] == []
