import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.canonical import dumps, loads
from ledger.protocol import cells
from ledger.protocol.faults import Faults
from ledger.protocol.model import Stage
from ledger.protocol.recognise import protocol_files
from ledger.protocol.schema import ProtocolSection, SelectSection, StageSection

quick = settings(max_examples=100, derandomize=True, database=None, deadline=None)

KEYS = [*ProtocolSection.model_fields, *StageSection.model_fields, *SelectSection.model_fields]
WORDS = [*KEYS, "range", "selected", "seed", "path", "title", "y", "$float", "", "main", "main.x"]
SYNTAX = [*"[]{}:,-?#'\"|>!%\\\t\n\r\x85\u2028 ", ": ", "&a ", "*a", "<<: ", "\n---\n", "~", "1e9"]

words = st.sampled_from(WORDS)
values = st.recursive(
    words | st.sampled_from([None, True, 0, 2, -1, 0.5, "cells()", "t:m"]) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)
edits = st.tuples(st.integers(0, 10**6), st.integers(0, 3), st.sampled_from(SYNTAX) | words)


def loads_or_names_its_faults(study, text):
    try:
        protocol = study.load(text).protocol
    except Faults as error:
        assert error.faults
        assert all(1 <= fault.line <= len(text.splitlines()) + 1 for fault in error.faults)
        assert str(error).encode()
    else:
        for stage in protocol.stages.values():
            assert Stage(**loads(dumps(stage.to_json()))) == stage
    assert protocol_files([study.path]) <= set(study.folder.rglob("*"))


@quick
@given(st.lists(edits, min_size=1, max_size=3))
def test_a_damaged_example_never_gives_a_traceback(study, damage):
    tokens = re.findall(r"\w+|\W", study.example)
    for position, length, replacement in damage:
        start = position % len(tokens)
        tokens[start : start + length] = [replacement]
    loads_or_names_its_faults(study, "".join(tokens))


@quick
@given(
    st.dictionaries(st.sampled_from(list(ProtocolSection.model_fields)), values, max_size=1),
    st.dictionaries(st.sampled_from(list(StageSection.model_fields)), values, max_size=4),
)
def test_any_value_under_any_key_never_gives_a_traceback(study, top, stage):
    document = {"name": "a", "stages": {"main": {"command": "x"} | stage}} | top
    loads_or_names_its_faults(study, json.dumps(document))


axis = st.lists(st.integers(0, 2), min_size=1, max_size=2, unique=True)
blocks = st.dictionaries(st.sampled_from("abc"), axis, max_size=3)


@quick
@given(st.dictionaries(st.sampled_from("abc"), st.integers(0, 2)), st.lists(blocks, max_size=3))
def test_duplicates_are_found_exactly_when_expanding_shows_them(study, params, grid):
    pairs = [[list(pair) for pair in block.items()] for block in grid]
    expanded = [dumps(cell) for cell in cells.expand(Stage("main", params=params, grid=pairs))]
    text = study.around(f"params: {json.dumps(params)}\ngrid: {json.dumps(grid)}")
    if len(set(expanded)) == len(expanded):
        stage = study.load(text).protocol.stages["main"]
        assert [dumps(cell) for cell in cells.expand(stage)] == expanded
    else:
        assert all("duplicate cells" in fault.message for fault in study.faults(text))
