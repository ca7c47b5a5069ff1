"""Commands, durations and differences: the parts that need no file."""

from dataclasses import replace

import pytest

from ledger.errors import BadInput
from ledger.protocol.command import fill_command
from ledger.protocol.diff import MOST_LINES, differences
from ledger.protocol.durations import seconds
from ledger.protocol.model import Stage

PARAMS = {"x": 5e-05, "on": True, "no": None, "a b; c": "{x} $(y)", "l": [1, "é"], "m": {"k": 1.0}}


@pytest.mark.parametrize(
    ("word", "filled"),
    [
        ("--x={x},{on},{no}", "--x=5e-05,true,null"),
        ("{a b; c}", "{x} $(y)"),
        ("{l} {m}", '[1, "é"] {"k": 1.0}'),
        ("{{x}} {{{x}}} }}", "{x} {5e-05} }"),
        ('{"a": {"b": {x}}}', '{"a": {"b": 5e-05}}'),
        ('{{"a": {{"b": {x}}}}}', '{"a": {"b": 5e-05}}'),
        ("{if ($1) {print $2}}", "{if ($1) {print $2}}"),
        ("${x} a{2,3} {} { $", "${x} a{2,3} {} { $"),
    ],
)
def test_a_word_is_filled_as_one_piece(word, filled):
    assert fill_command(["program", word], PARAMS) == ["program", filled]


@pytest.mark.parametrize("text", ["90m", "1.5h", "1h30m", "1 h 30 min", "1:30:00", "5400", "5.4e3"])
def test_ninety_minutes(text):
    assert seconds(text) == 5400


def test_days_and_fractions_are_exact():
    assert seconds("2d") == seconds("48:00:00") == seconds("1-24:00:00") == 172800
    assert seconds("1.1h") == seconds("66m")


@pytest.mark.parametrize(
    "text", ["10:00", "1-12", "1h30", "30m1h", "1,5h", "-1h", "0", "inf", "", "1:60:00", "2 months"]
)
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(BadInput):
        seconds(text)


STAGE = Stage(
    "main",
    params={"a": 1},
    grid=[[["x", [1, 2]], ["y", 3]]],
    seeds=[["seed", [11, 12, 13]]],
    gates=[["margin", "a > 1"]],
)


def changed(**changes):
    return differences(STAGE.to_json(), replace(STAGE, **changes).to_json())


@pytest.mark.parametrize(
    ("changes", "lines"),
    [
        ({}, []),
        ({"seeds": [["seed", [11, 12, 99]]]}, ["seeds.seed: [11, 12, 13] -> [11, 12, 99]"]),
        ({"seeds": [["seed", {"range": 5}]]}, ["seeds.seed: [11, 12, 13] -> {range: 5}"]),
        ({"gates": [["margin", "a > 0"]]}, ["gates.margin: a > 1 -> a > 0"]),
        ({"gates": []}, ["gates.margin: a > 1 -> (absent)"]),
        ({"params": {"a": 1.0}}, ["params.a: 1 -> 1.0"]),
        ({"params": {"a": "1"}}, ['params.a: 1 -> "1"']),
        ({"grid": [[["y", 3], ["x", [1, 2]]]]}, ["order of grid: [x, y] -> [y, x]"]),
        ({"wall_cap": 5400.0, "retries": 0}, ["wall_cap: (absent) -> 90m", "retries: 2 -> 0"]),
    ],
)
def test_differences_use_the_words_of_the_file(changes, lines):
    assert changed(**changes) == lines


def test_differences_are_bounded_and_still_show_the_change():
    seeds = list(range(10_000))
    old, new = ({"seeds": [["seed", s]]} for s in (seeds, [*seeds[:5000], -7, *seeds[5001:]]))
    (line,) = differences(old, new)
    assert len(line) < 300
    assert "4999, 5000, 5001" in line
    assert "4999, -7, 5001" in line
    assert len(changed(params={f"p{i}": i for i in range(100)})) == MOST_LINES + 1
