"""Files as people and programs save them give the clean file's records, or a fault with a line."""

import csv
import io
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import limits
from ledger.errors import BadInput
from ledger.imports import ImportOptions, read_results
from ledger.protocol.cells import expand
from ledger.protocol.faults import Faults
from ledger.protocol.model import Stage

STAGE = Stage(
    "main",
    params={"epochs": 3},
    grid=[[["arm", ["plain", "größer"]]]],
    seeds=[["seed", [1, 2]]],
    metrics=["val/acc", "converged"],
)
CLEAN = """\
arm,seed,val/acc,converged
plain,1,72.35,true
plain,2,1234.5,false
größer,1,-0.5,true
größer,2,1.234,true
"""
EXPECTED = [(72.35, True), (1234.5, False), (-0.5, True), (1.234, True)]
ROWS = list(csv.reader(CLEAN.splitlines()))
ONE_METRIC = Stage("main", seeds=[["seed", [1, 2]]], metrics=["x"])


def read(text, stage=STAGE, /, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return read_results("r.csv", data, stage, list(expand(stage)), ImportOptions(**options))


def values(text, stage=STAGE, /, **options):
    records = read(text, stage, **options).records.values()
    return [tuple(record["metrics"].values()) for record in records]


def fault(text, stage=STAGE, **options):
    with pytest.raises(Faults) as raised:
        read(text, stage, **options)
    return str(raised.value)


def saved(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def column(first, second, delimiter=","):
    return saved([["seed", "x"], [1, first], [2, second]], delimiter=delimiter)


def with_commas(rows):
    return [[value.replace(".", ",") for value in row] for row in rows]


def json_lines(make):
    return "\n".join(
        json.dumps(make(arm, int(seed), *metrics))
        for (arm, seed, _, _), metrics in zip(ROWS[1:], EXPECTED, strict=True)
    )


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "tabs": saved(ROWS, delimiter="\t"),
    "semicolons and decimal commas": "sep=;\n" + saved(with_commas(ROWS), delimiter=";"),
    "quoted decimal commas": saved(with_commas(ROWS)),
    "title rows": f'Results by seed,,,\n"12 March\narm\n,,,\n{CLEAN}',
    "blank rows and comments": CLEAN.replace("\nplain,2", "\n\n,,,\n# again\nplain,2") + "\n\n",
    "padding": CLEAN.replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "pandas index": saved([[number - 1 if number else "", *r] for number, r in enumerate(ROWS)]),
    "R write.table": '"arm"\t"seed"\t"val.acc"\t"converged"\n'
    + saved([[number, *row] for number, row in enumerate(ROWS[1:], 1)], delimiter="\t"),
    "other titles": saved([[" ARM", "params.seed", "Val Acc ", "metrics.converged"], *ROWS[1:]]),
    "other order": saved([row[::-1] for row in [ROWS[0], *ROWS[:0:-1]]]),
    "joined files": saved([*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "capitals": CLEAN.replace("true", "TRUE").replace("false", "False").replace("plain", "Plain"),
    "decomposed accent": CLEAN.replace("ö", "o\u0308"),
    "seeds as floats": CLEAN.replace(",1,", ",1.0,").replace(",2,", ",2.00E+00,"),
    "guarded seeds": CLEAN.replace(",1,", ",'1,").replace(",2,", ',="2",'),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("-0.5", "\u2212.5"),
    "spaced thousands": CLEAN.replace("1234.5", "1\u202f234.50"),
    "a fixed parameter": saved([[*row, "epochs" if row is ROWS[0] else 3] for row in ROWS]),
    "JSON Lines": json_lines(
        lambda a, s, x, c: {"arm": a, "seed": s, "val/acc": x, "converged": c}
    ),
    "nested JSON Lines": json_lines(
        lambda a, s, x, c: {
            "params": {"arm": a, "seed": float(s)},
            "metrics": {"val/acc": x, "converged": c},
        }
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_gives_the_clean_files_records(name):
    assert repr(values(SPELLINGS[name])) == repr(EXPECTED)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (column("1", "1.0"), {}, [1, 1.0]),
        (column(2**64 - 1, "-0.0"), {}, [2**64 - 1, -0.0]),
        (column("NA", ""), {}, [None, None]),
        (column("NaN", "-Inf"), {}, [math.nan, -math.inf]),
        (column("", "NA"), {"empty": "nan"}, [math.nan, None]),
        (column("1.234", "2.500"), {}, [1.234, 2.5]),
        (column("1,234", "0,5", ";"), {}, [1.234, 0.5]),
        (column("1.234", "1.234.567", ";"), {}, [1234, 1234567]),
        (column("1.234", "7", ";"), {"decimal": "comma"}, [1234, 7]),
        (column("1,234", "7"), {"decimal": "point"}, [1234, 7]),
        (column("72.35%", "7 %"), {"percent": "fraction"}, [0.7235, 0.07]),
        (column("72,35 %", "7%", ";"), {"percent": "points"}, [72.35, 7]),
        (column("relu", "none"), {}, ["relu", "none"]),
        (column("1234e56", "0af3"), {"text": ["x"]}, ["1234e56", "0af3"]),
        (column("[1, 2.5]", "[True, None]"), {}, [[1, 2.5], [True, None]]),
        ('{"seed":1,"x":NaN}\n{"seed":2,"x":{"$float":"inf"}}', {}, [math.nan, math.inf]),
        ('seed,x,loss\n1,"1,234",0.5\n2,7,0.25', {"decimal": "point"}, [1234, 7]),
    ],
)
def test_values_keep_their_meaning(text, options, expected):
    assert repr([x for (x,) in values(text, ONE_METRIC, **options)]) == repr(expected)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (column("1,234", "7"), 2, ["`1,234`", "--decimal point for 1234", "comma for 1.234"]),
        (column("7", "1.234", ";"), 3, ["`1.234`", "two ways"]),
        (column("0.5", "1,234"), 3, ["`1,234`", "two ways"]),
        (column("0.5", "0,5"), 3, ["`0,5`", "one decimal mark"]),
        (column("72.5%", "1"), 2, ["--percent points for 72.5", "fraction for 0.725"]),
        (column("0.5", "diverged"), 3, ["`diverged`", "NaN"]),
        (column("#DIV/0!", "1"), 2, ["`#DIV/0!`"]),
        (column("72.3 ± 0.1", "71 ± 2"), 2, ["not a number", "--text x"]),
        (column("1", "1e999"), 3, ["too large"]),
        ("seed,x\n1,0,5\n2,1", 2, ["3 values", "quote any value"]),
        ("seed,x,note\n1,0,5,\n2,0,7,", 2, ["4 values"]),
        ("seed,x\n1,0.5\n2", 3, ["1 value"]),
        ('seed,x\n1,"0.5\n2,1', 2, ["Close each quote"]),
        ("seed,x,x\n1,1,2", 1, ["columns 2 and 3"]),
        ("seed,x (%)\n1,1", 1, ["no column is named `x`", "`x (%)`"]),
        ("x\n1\n2", 1, ["no column is named `seed`"]),
        ("seed,x\n", 1, ["no row"]),
        ("", 1, ["no header"]),
        (column("1", "é").encode("cp1252"), 3, ["UTF-8"]),
        (column("1", "2").encode("utf-16"), 1, ["UTF-8"]),
        ('[{"seed": 1, "x": 1}]', 1, ["lines=True"]),
        ('{"seed":1,"x":1}\n{"seed":2,"x":', 2, ["JSON"]),
        ('{"seed":1,"x":1,"x":2}', 1, ["`x` twice"]),
        ('{"seed":1,"x":1}\n\n{"seed":2}', 3, ["no `x`", "null"]),
        ('{"seed":1,"x":"0.5"}', 1, ["quotes"]),
        ('{"seed":1,"x":' + "[" * 40 + "]" * 40 + "}", 1, ["nested"]),
        ("seed,x,state\n1,1,Texas", 2, ["`texas`", "rename"]),
    ],
)
def test_what_is_unclear_names_its_line_and_the_fix(text, line, words):
    message = fault(text, ONE_METRIC)
    assert message.startswith(f"r.csv:{line}: ")
    assert [word for word in words if word not in message] == []


def test_another_column_settles_the_decimal_mark():
    stage = Stage("main", seeds=[["seed", [1]]], metrics=["steps", "loss"])
    assert values('seed,steps,loss\n1,"1,234",0.5', stage) == [(1234, 0.5)]
    assert values('seed,steps,loss\n1,"1,234","0,5"', stage) == [(1.234, 0.5)]


def test_duplicate_and_undeclared_rows_are_named_together():
    message = fault(CLEAN + "plain,1.0,5,true\nplain,3,5,true\nMean,,5,\n")
    assert "r.csv:6: duplicate row: line 2 is also for arm=plain seed=1" in message
    assert "r.csv:7: undeclared row: `seed` is `3`, and the stage has `1`, `2`" in message
    assert "r.csv:8: undeclared row: `arm` is `Mean`" in message


def test_a_flood_of_faults_stays_short():
    message = fault(column(1, 2) + "3,1\n" * 5_000, ONE_METRIC)
    assert "more undeclared rows: lines 9, 10" in message
    assert len(message.splitlines()) < 15


def test_a_row_run_with_another_fixed_parameter_is_undeclared():
    text = "arm,seed,epochs,val/acc,converged\nplain,1,3,1,true\nplain,2,30,1,true"
    assert "`epochs` is `30`" in fault(text)
    skipped = read(text, skip_undeclared=True)
    assert (list(skipped.records), skipped.remarks) == (
        [0],
        ["1 row left out as undeclared: line 3"],
    )


@pytest.mark.parametrize(
    "rounded", ["9.22E+18", "9,22337E+18", "9223372036854780000", "9.223372036854776e+18"]
)
def test_a_rounded_seed_is_never_matched_or_skipped(rounded):
    stage = Stage("main", seeds=[["seed", [2**63, 2**63 + 1]]], metrics=["x"])
    assert values(f"seed;x\n{2**63 + 1};2\n{2**63};1", stage) == [(1,), (2,)]
    assert "lost digits" in fault(f"seed;x\n{rounded};1", stage, skip_undeclared=True)
    assert "lost digits" in fault(json.dumps({"seed": 2.0**63, "x": 1}), stage)


def test_a_ragged_design_with_every_kind_of_level():
    grid = [
        [["kind", "NA"], ["size", [[8, 16], None, True, 5e-4]]],
        [["kind", ["007", "x"]]],
    ]
    stage = Stage("main", grid=grid, metrics=["x"])
    text = 'kind,size,x\nNA,"(8, 16)",0\nNA,,1\nNA,TRUE,2\nNA,5.00E-04,3\n007,NA,4\nx,,5'
    assert values(text, stage) == [(index,) for index in range(6)]
    assert "no cell has kind=x size=true" in fault(text + "\nx,true,6", stage)


def test_a_level_that_reads_two_ways_needs_the_decimal_mark():
    stage = Stage("main", grid=[[["n", [1, 1000]]]], metrics=["x"])
    assert "could be 1 or 1000" in fault("n;x\n1.000;5", stage)
    assert list(read("n;x\n1.000;5", stage, decimal="comma").records) == [1]


def test_runs_that_did_not_finish_give_no_record():
    stage = Stage("main", seeds=[["seed", {"range": 4}]], metrics=["x"])
    results = read("seed,x,State\n0,1,finished\n1,0.1,crashed\n2,NaN,COMPLETE\n3,,timeout", stage)
    states = {index: record["state"] for index, record in results.records.items()}
    assert states == {0: "ok", 2: "nonfinite", 3: "timeout"}
    assert "did not finish: line 3" in results.remarks[0]


def test_an_empty_value_cannot_pass_for_a_sound_run():
    stage = Stage(
        "main",
        seeds=ONE_METRIC.seeds,
        metrics=["x"],
        let=[["sound", 'cells().state == "ok"']],
        gates=[["finishes", "all(sound)"]],
    )
    assert "r.csv:3: `x` is empty" in fault(column(1, ""), stage)
    assert read(column(1, ""), stage, empty="nan").records[1]["state"] == "nonfinite"
    assert read(column(1, ""), stage, empty="null").records[1]["state"] == "ok"


def test_a_fact_needs_a_column_only_if_a_gate_reads_it():
    stage = Stage(
        "main",
        seeds=ONE_METRIC.seeds,
        metrics=["x"],
        let=[["cost", "sum(cells().wall_seconds)"]],
        gates=[["one", "same(cells().revision)"]],
    )
    assert "no column is named `revision`" in fault(column(1, 2), stage)
    records = read("seed,x,revision\n1,1,1234e56\n2,1,1234e56", stage).records
    assert records[0]["facts"] == {"revision": "1234e56"}


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_BYTES", 2**20)
    assert "larger than 1 MiB" in fault(column(1, 2) + "\n" * 2**20, ONE_METRIC)


PIECES = [
    *",;\t\"\n\r\0%.-[]{}e#'",
    "1",
    "2",
    "1,234",
    "1e9999",
    "NaN",
    "seed",
    "x",
    '{"seed":1,"x":',
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(["", "seed,x\n", "seed;x\n1;"]), st.lists(st.sampled_from(PIECES)))
def test_any_text_gives_records_or_a_fault(start, pieces):
    try:
        assert read(start + "".join(pieces), ONE_METRIC).records
    except BadInput as error:
        assert str(error).startswith("r.csv:")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.floats(allow_nan=False), st.integers(), st.sampled_from([("point", "."), ("comma", ",")]))
def test_every_number_comes_back_exactly(real, whole, decimal):
    text = column(repr(real).replace(".", decimal[1]), whole, ";")
    assert repr(values(text, ONE_METRIC, decimal=decimal[0])) == repr([(real,), (whole,)])
