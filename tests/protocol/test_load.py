import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ledger.canonical import dumps, loads
from ledger.protocol import cells
from ledger.protocol.model import Input, Stage
from ledger.protocol.planned import planned_table
from ledger.protocol.recognise import protocol_files
from ledger.protocol.schema import json_schema

REFERENCE = Path(__file__).parents[2] / "docs" / "protocol.md"


def test_the_example_gives_its_model(study):
    source = study.load(study.example)
    protocol = source.protocol
    screen, confirm = protocol.stages.values()
    assert (source.path, source.text, source.document) == (study.path, study.example, b"prose\r\n")
    assert protocol.inputs == {
        "train": Input("data/train.npz"),
        "test": Input("data/test.npz", sealed=True),
    }
    assert screen.select["rate"] == {
        "value": "tried.rate",
        "where": 'tried.state == "ok"',
        "order": ["-tried.accuracy", "tried.rate"],
        "per": [],
        "otherwise": 0.1,
    }
    assert (confirm.role, confirm.wall_cap, confirm.opens) == ("confirmation", 172800, ["test"])
    assert [name for name, _ in confirm.gates][:2] == ["finishes", "every_seed"]
    rows = planned_table(confirm).rows
    assert len(rows) == 10
    assert rows[1].params == {
        "epochs": 3,
        "rate": {"selected": "screen.rate"},
        "arm": "plain",
        "seed": 12,
        "data_seed": 6100,
    }
    assert Stage(**loads(dumps(confirm.to_json()))) == confirm
    assert str(source.fault(("stages", "confirm", "run"), "no")) == f"{study.path}:28: no"


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: "%YAML 1.1\n---\n" + text + "...\n",
        lambda text: "---\n" + text + "---\n",
        lambda text: text.replace("\n", "  # note\n\n"),
        lambda text: re.sub("(?m)^ +", lambda indent: indent[0] * 2, text),
        lambda text: text.replace("[screen]", "screen").replace("48h", "48:00:00"),
        lambda text: text.replace("    retries: 2\n", "    holdout: null\n"),
        lambda text: text.replace("sealed: true", "sealed: &x yes"),
        lambda text: text.replace(
            "margin: lower_bound(", "margin: |\n        lower_bound(  # paired\n          "
        ),
        lambda text: (
            "x-base: &base {run: 'train:main', role: confirmation}\n"
            + text.replace("run: train:main", "<<: *base")
        ),
    ],
)
def test_another_spelling_gives_an_equal_model(study, retype):
    assert study.load(retype(study.example)).protocol == study.load(study.example).protocol


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("5e-4", 0.0005),
        ("2e-12", 2e-12),
        ("1.0", 1.0),
        ("-0.0", -0.0),
        ("1e16", 1e16),
        ("-.inf", -math.inf),
        ("50_000", 50000),
        ("0x1F", 31),
        ("18446744073709551615", 2**64 - 1),
        ("&x true", True),
        ("null", None),
        ("'no'", "no"),
        ("[off, low]", ["off", "low"]),
        ("'010'", "010"),
        ("!!str 1234e56", "1234e56"),
        ("48:00:00", "48:00:00"),
        ("2024-02-30", "2024-02-30"),
        ("=1+1", "=1+1"),
        ("[1,2,3]", [1, 2, 3]),
        ("{1: a, true: b}", {"1": "a", "true": "b"}),
        ("{range: 3}", {"range": 3}),
        ('"\\ud83d\\ude00"', "\U0001f600"),
    ],
)
def test_a_value_has_its_plain_meaning(study, written, value):
    found = study.stage(f"params:\n  x: {written}").params["x"]
    assert (type(found), repr(found)) == (type(value), repr(value))


@pytest.mark.parametrize("text", ["1234e56", "0123456", "no", "2024-01-02", "1.10"])
def test_text_stays_text_where_text_is_meant(study, text):
    protocol = study.load(f"cites: {{a: {{revision: {text}}}}}\n" + study.around("")).protocol
    assert protocol.cites == {"a": {"revision": text}}


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("python t.py --name 'a b' {x}", ["python", "t.py", "--name", "a b", "{x}"]),
        ("sh -c 'a | b > $LEDGER_RESULT'", ["sh", "-c", "a | b > $LEDGER_RESULT"]),
        ("|\n  python t.py \\\n    --x {x}", ["python", "t.py", "--x", "{x}"]),
        ("python t.py \\\n    --x {x}", ["python", "t.py", "--x", "{x}"]),
        ("[sleep, 010, 1.10, {x}, '']", ["sleep", "010", "1.10", "{x}", ""]),
        ("awk '{print $1}'", ["awk", "{print $1}"]),
    ],
)
def test_a_command_is_split_into_words(study, written, words):
    assert study.stage(f"params: {{x: 1}}\ncommand: {written}").command == words


def test_the_optional_keys_of_a_command_stage(study):
    body = "command: t\nseeds: {seed: {range: 3}}\nmetrics: acc\nblind: true\ngpus: 0\n"
    stage = study.stage(
        body + "metrics_from: out/{seed}.json\nviews: {title: T, y: acc, log_y: on}"
    )
    assert stage.metrics_from == {"file": "out/{seed}.json"}
    assert stage.views == [{"title": "T", "y": "acc", "log_y": True}]
    assert (stage.blind, stage.gpus, cells.count(stage)) == (True, 0, 3)
    stage = study.stage(body + "metrics_from: {acc: 'Acc: ([0-9.]+)'}")
    assert stage.metrics_from == {"patterns": {"acc": "Acc: ([0-9.]+)"}}


def test_expressions_keep_their_strings_and_name_the_stages_they_read(study):
    gate = 'acc[clean]: mean( cells(stage="screen").loss )  >  0 or "a  #" == "b"'
    text = study.example.replace(
        "gates:\n", f"gates:\n      {gate}\n".replace("]: ", "]: >\n        ")
    )
    stage = study.load(text).protocol.stages["confirm"]
    assert stage.reads == ["screen"]
    assert stage.gates[0][1] == 'mean(cells(stage="screen").loss) > 0 or "a  #" == "b"'


def test_a_table_names_the_axes_that_a_selection_fills(study):
    ragged = "grid: [{arm: plain, rate: 0}, {arm: dropout}]"
    text = study.example.replace("grid: {arm: [plain, dropout]}", ragged)
    assert planned_table(study.load(text).protocol.stages["confirm"]).selected == ["rate"]


def test_levels_that_differ_in_kind_are_not_duplicates(study):
    assert cells.count(study.stage("grid: {x: [1, true, '1', [1]]}")) == 4
    assert cells.count(study.stage("grid: [{x: 1}, {x: 1, y: null}]")) == 2


def test_a_million_cells_are_checked_without_building_them(study, monkeypatch):
    monkeypatch.setattr("ledger.protocol.planned.expand", None)
    stage = study.stage("grid: [{a: 1}, {a: 2}]\nseeds: {seed: {range: 500_000}}")
    assert cells.count(stage) == 1_000_000


def test_protocols_are_told_from_other_yaml(study):
    ours = {
        "good.yaml": study.example,
        "tab.yml": study.example.replace("    retries", "\tretries"),
        "typo.yaml": study.around("comand: x\nseeds: {seed: 1}\nmetrics: a").replace("run:", "rn:"),
    }
    others = {
        "dvc.yaml": "stages:\n  train:\n    cmd: python t.py\n    params: [a]\n    metrics: [m]\n",
        "ci.yml": "name: ci\nstages:\n  - stage: build\n    steps:\n      - run: make\n",
        "hydra.yaml": "name: net\nstages:\n  warmup: {run: true, epochs: 3}\n",
        "template.yaml": "name: {{ x }\nstages:\n  - name: a\n    command: b\n",
        "notes.txt": study.example,
    }
    for name, text in (ours | others).items():
        (study.folder / name).write_text(text)
    paths = [study.folder / name for name in [*ours, *others, "gone.yaml"]]
    assert protocol_files(paths) == {study.folder / name for name in [*ours, "dropout-check.md"]}


def test_the_example_in_the_reference_loads(study):
    text = REFERENCE.read_text().split("```")[1].removeprefix("yaml")
    assert study.load(text).protocol.stages["confirm"].needed_selections == ["screen.rate"]


def test_every_key_is_described_for_editors_and_in_the_reference():
    schema = json.loads(json.dumps(json_schema()))
    reference = REFERENCE.read_text()
    for section in [schema, *schema["$defs"].values()]:
        assert section["additionalProperties"] is False
        for key, entry in section["properties"].items():
            assert entry["description"]
            assert f"`{key}`" in reference


def test_the_slow_libraries_load_only_when_a_file_is_read():
    names = ["cells", "command", "diff", "durations", "faults", "load", "model", "planned"]
    code = "".join(f"import ledger.protocol.{name}\n" for name in names)
    code += "import sys; assert not {'pydantic', 'ruamel.yaml'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
