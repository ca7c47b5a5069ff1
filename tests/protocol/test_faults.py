import os

import pytest

from ledger import limits
from ledger.protocol.faults import MOST_FAULTS, Faults
from ledger.protocol.load import load

# Each edit of the example: (old, new, the fault's line, words of its message or suggestion).
EDITS = [
    ("name: dropout-check\n", "", 1, "no `name`"),
    ("name: dropout-check", "name: a/b", 1, "Try `a-b`"),
    ("name: dropout-check", "name: ..", 1, "cannot be a name"),
    ("name: dropout-check", "name: a\nfollows: a", 2, "follow itself"),
    ("question: Does", "question: Q: Does", 2, "not valid YAML"),
    ("name: dropout-check", "```yaml\nname: a", 1, "Markdown fence"),
    ("name: ", "name:\u00a0", 1, "no-break space"),
    ("question:", "qestion:", 2, "Did you mean `question`?"),
    ("question:", "role:", 2, "key of a stage"),
    ("dropout-check.md", "dropout-chek.md", 3, "`dropout-check.md`?"),
    ("dropout-check.md", "src", 3, "not a regular file"),
    ("revision:", "revison:", 6, "`revision`?"),
    ("src/]", "scr/]", 7, "does not exist"),
    ("data/train.npz", "data/trian.npz", 9, "`train.npz`?"),
    ("data/train.npz", "data", 10, "overlaps"),
    ("data/train.npz", "data/test.npz", 10, "overlaps"),
    ("data/test.npz", "data", 10, "overlaps"),
    ("path: data/test.npz, ", "", 10, "lacks `path`"),
    ("sealed: true", "sealed: 1", 10, "true or false"),
    ("role: development", "role: developement", 13, "`development`?"),
    ("role: development", "after: confirm", 13, "does not come before"),
    ("0.1, 0.3, 0.5", "0,1, 2,5", 16, "one number or two"),
    ("{seed: 0}", "{seed: [0}", 17, "not valid YAML"),
    ("metrics:", "metric:", 18, "`metrics`?"),
    ("        value: tried.rate\n", "", 21, "lacks `value`"),
    ("-tried.accuracy", "-tried.acuracy", 24, "accuracy"),
    ("otherwise: 0.1", "otherwise: {selected: screen.rate}", 25, "another selection"),
    ("otherwise: 0.1", "per: rat", 25, "rate"),
    ("  confirm:", "  con.firm:", 26, "Try `con-firm`"),
    ("[screen]", "[scren]", 27, "`screen`?"),
    ("screen.rate}", "screen.rat}", 29, "`screen.rate`?"),
    ("screen.rate}", "rate}", 29, "`screen.rate`"),
    ("screen.rate}", "confirm.rate}", 29, "does not come before"),
    ("[test]", "[tset]", 33, "`test`?"),
    ("[test]", "[train]", 33, "not sealed"),
    ("[seed]", "[sead]", 34, "`seed`?"),
    ("48h", "10:00", 35, "10h0m or 10m0s"),
    ("48h", "1,5h", 35, "1.5h"),
    ("retries: 2", "seeds: {seed: 1}", 36, "first on line 31"),
    ("    retries: 2", "\tretries: 2", 36, "tab"),
    ("retries: 2", "retries: -1", 36, "0 or more"),
    ("retries: 2", "retries: 2.5", 36, "whole number"),
    ("retries: 2", "retries: 010", 36, "octal"),
    ("retries: 2", "reuse: true", 36, "takes a reason"),
    ("retries: 2", "max_failed: 10", 36, "at most 9"),
    ("retries: 2", "metrics_from: out.json", 36, "for commands"),
    ("retries: 2", "command: x", 36, "not both"),
    ("retries: 2", "views: [{title: T, y: acuracy}]", 36, "`accuracy`?"),
    ("retries: 2", "views: [{title: T, y: loss, color: loss}]", 36, "not a parameter"),
    ("retries: 2", "views: [{y: loss}]", 36, "lacks `title`"),
    ('arm="plain"', 'arm="plane"', 38, "plain"),
    ("all(dropout.accuracy", "all(dropout.acuracy", 42, "accuracy"),
    ("same(cells()", 'same(cells(stage="later")', 44, "later"),
    ("pass: adopt", "complete: adopt", 45, "with gates"),
    ("keep_plain}\n", "keep_plain}\n---\nname: b\n", 47, "second YAML document"),
]

# Each stage has its fault on its first line.
STAGES = [
    *[
        (f"params: {{x: {value}}}", words)
        for value, words in [
            ("no", "Write false"),
            ("010", "octal"),
            ("0123456", "octal"),
            ("1234e56", "revision"),
            ("300_100", "label"),
            ("0,5", "decimals with a point"),
            ("[0.1 0.2]", "several"),
            ("[1; 2]", "several"),
            ("−0.5", "minus"),
            ("“a”", "curly"),
            ("None", "null"),
            (".nan", "equals nothing"),
            ("1e999", "range of a float"),
            ("1e-999", "range of a float"),
            ("9" * 5000, "digits"),
            ("", "no value"),
            ("\u00a01", "invisible"),
            ("{$float: nan}", "reserved"),
            ("{[a]: 1}", "key must be text"),
            ("!!python/name:os.system ''", "tag"),
            ("*nowhere", "no anchor"),
            ("&loop [*loop]", "no anchor"),
            ('"\\ud800"', "escape"),
            ('"\\UFFFFFFFF"', "not valid YAML"),
            ("\x00", "control character"),
            ("[" * 5000, "nest"),
            ("x" * limits.CELL_BYTES, "bytes"),
        ]
    ],
    ("params: [a]", "takes a mapping"),
    ("params: {seed: [1, 2]}", "never expanded"),
    ("command: " + "a" * 70_000, "longer than"),
    ("gates:", "no value"),
    ("grid: {x: []}", "no levels"),
    ("grid: {x: [1, 2, 1.0]}", "duplicate cells"),
    ("grid: [{a: [1, 2], b: 1}, {b: [1, 2], a: 2}]", "`a=2, b=1`"),
    ("grid: [{a: 1}, {b: 2}]\nparams: {a: 1, b: 2}", "duplicate cells"),
    ("grid: {a: {range: 2000}, b: {range: 2000}}", "more than 2,000,000"),
    ("grid: {a: {range: 1e30}}", "more than 2,000,000"),
    ("grid: {a: {range: [1, 5]}}", "whole number"),
    ("grid: {a: {values: [1, 5]}}", "one value"),
    ("seeds: {seed: 1}\ngrid: {seed: 2}", "both"),
    ("seeds: {seed: 0-9}", "whole numbers"),
    ("seeds: {split: 0..9}", "{range: N}"),
    ("metrics: [a, a]", "twice"),
    ("metrics: a, b", "Write a list"),
    ("metrics: state", "the ledger records"),
    ("metrics: x\nparams: {x: 1}", "a parameter"),
    ("outcomes: {pass: go}", "without gates"),
    ("run: src/train.py", "`src.train:main`?"),
    ("run: python train.py", "use `command`"),
    ("command: a | b", "sh -c"),
    ("command: a>b", "sh -c"),
    ("command: [a, '&&', b]", "sh, -c"),
    ('command: a --out "$LEDGER_RESULT"', "sh -c"),
    ("command: A=1 b", "`env A=1`"),
    ("command: a 'b", "no closing quotation"),
    ("command: |\n  cd a\n  b", "several"),
    ("command: []", "no program"),
    ("command: a {rat}\nparams: {rate: 1}", "`rate`?"),
    ("command: a {rate:.3f}\nparams: {rate: 1}", "format"),
    ("command: a {x}\ngrid: [{x: 1}, {y: 1}]", "some blocks"),
    ("metrics_from: ../out.json\ncommand: a", "working folder"),
    ("metrics_from: '{x}.json'\ncommand: a", "not a parameter"),
    ("metrics_from: {m: '(a)(b)'}\ncommand: a\nmetrics: m", "2 groups"),
    ("metrics_from: {m: '(a'}\ncommand: a\nmetrics: m", "not a regular expression"),
    ("metrics_from: {m: '(a)'}\ncommand: a\nmetrics: [m, n]", "no pattern for `n`"),
]


@pytest.mark.parametrize(("old", "new", "line", "words"), EDITS)
def test_one_slip_in_the_example_is_one_fault(study, old, new, line, words):
    (fault,) = study.faults(study.example.replace(old, new, 1))
    assert (fault.file, fault.line) == (str(study.path), line)
    assert words in str(fault).removeprefix(fault.file)
    assert fault.suggestion


@pytest.mark.parametrize(("body", "words"), STAGES, ids=lambda text: text[:40].replace("\0", ""))
def test_a_faulty_stage_is_one_fault(study, body, words):
    (fault,) = study.faults(study.around(body))
    assert fault.line == 4
    assert words in str(fault).removeprefix(fault.file)
    assert fault.suggestion


def test_no_fault_hides_another(study):
    text = study.example
    for old, new in [
        ("data/train.npz", "data/gone"),
        ("role: development", "role: [a]"),
        ("{epochs: 3}", "{epochs: 010}"),
        ("metrics:", "metrcs:"),
        ("-tried.accuracy", "-tried.acuracy"),
        ("48h", "soon"),
        ("retries: 2", "wall_cap: 1h"),
        ('all(cells().state == "ok")', "[a]"),
        ("all(dropout.accuracy", "all(dropout.acuracy"),
    ]:
        text = text.replace(old, new, 1)
    faults = study.faults(text, check_runner=lambda _, stage: "no module" if stage.after else None)
    assert [fault.line for fault in faults] == [9, 13, 15, 18, 24, 28, 35, 36, 41, 42]


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ("{arm: [a, b]}", None),
        ("{arm: [a, c]}", 'no cell with `arm="c"`'),
        ("{arm: {selected: main.rate}}", "itself selected"),
        ("{other: [a, b]}", "no `arm`"),
    ],
)
def test_a_selection_per_group_must_be_found_by_every_cell(study, grid, words):
    text = study.around(
        "grid: {arm: [a, b], rate: [1, 2]}\nmetrics: loss\n"
        "select: {rate: {value: cells().rate, order: cells().loss, per: arm}}"
    )
    text += f"  next:\n    run: t:m\n    grid: {grid}\n    params: {{r: {{selected: main.rate}}}}\n"
    if words is None:
        assert study.load(text).protocol.stages["next"].needed_selections == ["main.rate"]
    else:
        (fault,) = study.faults(text)
        assert (fault.line, words in fault.message) == (11, True)


def test_a_link_cannot_carry_a_sealed_input_into_an_open_one(study):
    inner = study.folder / "linked" / "inner"
    inner.mkdir(parents=True)
    (inner / "loop").symlink_to("..")
    text = study.example.replace("data/train.npz", "linked")
    study.load(text)
    (inner / "extra").symlink_to(study.folder / "data")
    (fault,) = study.faults(text)
    assert (fault.line, "overlaps" in fault.message) == (10, True)


def bomb(first, levels):
    lines = [f"x-{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]" for i in range(levels)]
    return "\n".join([f"x-0: &a0 {first}", *lines])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# only a comment", "empty"),
        ("- a", "not a protocol"),
        ("name: a", "no stages"),
        ("name: a\nstages: [a]", "takes a mapping"),
        ("name: a\nstages: {main: {}}", "nothing to run"),
        ("%YAML 1.7\n---\nname: a", "YAML"),
        ("name: é".encode("latin-1"), "UTF-8"),
        ("name: a".encode("utf-16"), "UTF-8"),
        ("#" * (limits.PROTOCOL_BYTES + 1), "larger than"),
        (bomb("a", 20), "aliases expanded"),
        (bomb("a" * 10_000, 4), "aliases expanded"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_file_that_is_no_protocol(study, text, words):
    (fault,) = study.faults(text)
    assert words in fault.message


def test_a_missing_file_or_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.yaml")
    for name, words in [("pipe.yaml", "not a regular file"), ("gone.yaml", "no file")]:
        with pytest.raises(Faults, match=words):
            load(tmp_path / name)


def test_a_flood_of_faults_ends_and_escape_codes_are_shown(study):
    faults = study.faults("".join(f'"\\e[2J{i}": 1\n' for i in range(300)))
    assert len(faults) == MOST_FAULTS + 1
    assert "\\x1b[2J" in str(faults[0])
    assert "\x1b" not in str(Faults(faults))
