"""Any other program as a runner."""

import pytest

SCRIPT = """
import json, os, sys
with open(os.environ['LEDGER_PROGRESS'], 'a') as progress:
    progress.write('{"step": 1, "score": 0.5}\\nnot json\\n{"score": 0.75}')
with open(os.environ['LEDGER_PARAMS']) as params, open(os.environ['LEDGER_RESULT'], 'w') as result:
    json.dump({'score': json.load(params)['seed'], 'argv': sys.argv[1:]}, result)
"""


def test_parameters_reach_a_command_as_single_words_with_no_shell(project):
    project.write("script.py", SCRIPT)
    text = "a b; touch $OUTSIDE/hacked `id` {seed}"
    command = "python script.py --text {text} --seed={seed}"
    project.ledger("run", project.study(command=command, params={"text": text}))
    cell = project.api.cells("study")[1]
    assert cell["metrics"] == {"score": 2, "argv": ["--text", text, "--seed=2"]}
    assert not (project.outside / "hacked").exists()
    logs = project.api.logs(cell["id"])
    assert [point["metrics"] for point in logs["curve"]] == [{"score": 0.5}, {"score": 0.75}]
    assert "skipped" in logs["log"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("true", "without writing $LEDGER_RESULT"),
        ("echo '{score' > $LEDGER_RESULT", "not valid JSON"),
        ("echo '[1]' > $LEDGER_RESULT", "a JSON object"),
        ("echo '{\"score\": 1}' > $LEDGER_RESULT; exit 3", "status 3"),
    ],
)
def test_a_command_without_a_sound_result_has_crashed(project, script, cause):
    project.write("run.sh", script)
    file = project.study(command="sh run.sh", seeds={"seed": 1}, retries=0)
    project.ledger("run", file, code=3)
    assert project.states() == ["failed"]
    assert cause in project.attempts()[0][0]["error"]


def test_a_cell_never_takes_another_cells_result(project):
    project.write("run.sh", '[ "$1" = 2 ] || echo \'{"score": 1}\' > "$LEDGER_RESULT"')
    project.ledger("run", project.study(command="sh run.sh {seed}", retries=0), code=3)
    assert project.states() == ["ok", "failed", "ok"]


def test_metrics_from_a_file_that_the_program_writes_anyway(project):
    project.write("out/metrics.json", '{"score": 99}')
    project.write("run.sh", '[ "$1" = 2 ] || echo "{\\"score\\": $1}" > out/metrics.json')
    file = project.study(command="sh run.sh {seed}", metrics_from="out/metrics.json", retries=0)
    project.ledger("run", file, code=3)
    assert [cell["metrics"] for cell in project.api.cells("study")] == [
        {"score": 1},
        {},
        {"score": 3},
    ]


def test_metrics_from_the_output_take_the_last_match(project):
    project.write("run.sh", 'echo "Accuracy: 0.1%"; echo "Accuracy: $1%"')
    file = project.study(
        command="sh run.sh {value}",
        grid={"value": ["91.5", "nan", "91,5"]},
        seeds={"seed": 1},
        metrics_from={"score": "Accuracy: (.*)%"},
        retries=0,
    )
    project.ledger("run", file, code=3)
    assert project.states() == ["ok", "nonfinite", "failed"]
    assert project.api.cells("study")[0]["metrics"] == {"score": 91.5}


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        ({"command": "no-such-program {seed}"}, "not on the PATH"),
        ({"command": "python trian.py"}, "'trian.py' is not in the snapshot"),
        ({"run": "trian:main"}, "No module named 'trian'"),
        ({"run": "train:mian"}, "no attribute 'mian'"),
    ],
)
def test_a_runner_that_cannot_start_is_a_fault_at_freeze(project, stage, cause):
    file = project.study(gates={"typo": "all(cells().scroe > 0)"}, **stage)
    faults = project.ledger("freeze", file, code=2).stderr
    assert cause in faults and "scroe" in faults and "study.yaml:3" in faults
    assert project.api.receipt().startswith("0:")
