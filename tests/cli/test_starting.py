"""From a script that knows nothing of us to a protocol worth freezing."""

import json
import subprocess

import pytest
from scipy import stats

from ledger.errors import BadInput
from ledger.protocol.load import load
from ledger.starting import power

SCRIPTS = {
    "prints.py": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument('-r', '--learning-rate', type=float, default=1e-5)
        parser.add_argument('--data', default='data')
        parser.add_argument('--mode', default='no')
        parser.add_argument('--quiet', action='store_true')
        parser.add_argument('--seed', type=int)
        given = parser.parse_args()
        assert (given.learning_rate, given.mode) == (1e-5, 'no') and open(given.data + '/x').read()
        for epoch in (0, 1):
            print('Epoch: {}\\tTest accuracy: {:.1f}%.'.format(epoch, epoch * given.seed))
    """,
    "writes.py": """
        import argparse, json
        parser = argparse.ArgumentParser()
        parser.add_argument('--seed', type=int, default=0)
        seed = parser.parse_args().seed
        results = {'seed': seed, 'val/acc': seed}
        with open('results.json', 'w') as file:
            json.dump(results, file)
    """,
    "my model.sh": """
        SCALE=${1:-1}
        SEED="$2"
        error=$(echo "$SCALE")
        echo "rmse: $((SCALE * SEED))"
    """,
    "function.py": """
        def train(cell):
            return {'loss': cell.params['seed']}
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_drafted_protocol_runs_as_it_is(project, name):
    project.write(name, SCRIPTS[name])
    project.write("data/x", "x")
    project.ledger("init", name)
    (file,) = project.path.glob("*.yaml")
    assert project.json("run", file)["verdict"] == "pass"
    (metric,) = load(file).protocol.stages["main"].metrics
    assert [record[metric] for record in project.api.records(file.stem)] == [1, 2, 3, 4, 5]
    schema = file.read_text().splitlines()[0].partition("$schema=")[2]
    assert "stages" in json.loads((project.path / schema).read_text())["properties"]


def test_a_hydra_app_is_drafted_with_overrides_beside_its_configuration(project):
    project.write(
        "app.py", "import hydra\n@hydra.main(config_path='.', config_name='app')\ndef f(c): 0"
    )
    project.write(
        "app.yaml", "seed: 0\noptimizer: {lr: 0.1, name: '${other}'}\nhydra: {job: {chdir: true}}"
    )
    project.ledger("init", "app.py")
    stage = load(project.path / "app-protocol.yaml").protocol.stages["main"]
    assert stage.command == ["python", "app.py", "seed={seed}", "optimizer.lr={optimizer_lr}"]
    assert stage.params == {"optimizer_lr": 0.1}


def test_a_hydra_apps_groups_are_parameters_and_their_settings_are_left_to_them(project):
    project.write("app.py", "@hydra.main(config_path='conf', config_name='all')\ndef f(c): 0")
    project.write(
        "conf/all.yaml", "defaults: [_self_, model: small, override hydra/launcher: x]\nseed: null"
    )
    project.write("conf/model/small.yaml", "_target_: nets.Net\nwidth: 8\nseed: 0")
    project.ledger("init", "app.py")
    stage = load(project.path / "app.yaml").protocol.stages["main"]
    assert stage.command[2:] == ["model={model}", "model.seed={seed}", "seed={seed}"]
    assert stage.params == {"model": "small"}
    assert "also takes: model.width=\n" in (project.path / "app.yaml").read_text()


def test_a_draft_declares_the_data_that_a_script_names_and_calls_a_count_a_count(project):
    script = """
        first, second = datasets.Digits('../data'), datasets.Digits(root='../data')
        torch.load('missing.pt'), os.makedirs('out')
        print('Accuracy: {}/{}'.format(right, total))
    """
    for name, text in {"src/main.py": script, "src/out/x": "", "data/x": ""}.items():
        project.write(name, text)
    project.ledger("init", "src/main.py")
    protocol = load(project.path / "src/main.yaml").protocol
    assert {name: each.path for name, each in protocol.inputs.items()} == {"data": "../data"}
    assert protocol.stages["main"].metrics == ["accuracy_count"]


def test_a_required_value_that_was_never_filled_in_is_not_frozen(project):
    project.write("sample.sh", 'size=$1\necho "error: $size"')
    project.ledger("init", "sample.sh")
    assert "give size a value" in project.ledger("freeze", "sample.yaml", code=2).stderr
    tried = project.json("try", "sample.yaml", "--set", "size=4")
    assert tried["record"]["metrics"] == {"error": 4}
    assert any("`question` is still the draft's" in remark for remark in tried["remarks"])


def test_a_condition_that_never_reaches_the_program_is_pointed_out(project):
    stage = {"grid": {"arm": ["a", "b"]}, "metrics_from": {"score": "(.+)"}}
    file = project.study(command="echo {seed} {arm}", **stage)
    assert project.json("check", file)["remarks"] == []
    file = project.study(command="echo {seed}", **stage)
    for command in ("check", "try", "freeze"):
        done = project.ledger(command, file)
        assert "has no {arm}." in done.stdout + done.stderr


def test_a_try_that_lacks_a_module_names_the_python(project):
    file = project.study(command="python -c 'import not_installed'")
    assert "--python chooses another" in project.ledger("try", file, code=6).stderr


def test_check_gives_the_cost_after_a_try_of_the_real_parameters(project):
    file = project.study("time.sleep(0.05)\nreturn {'score': 1}", params={"epochs": 9})
    project.ledger("try", file, "--set", "epochs=1")
    assert project.json("check", file)["stages"][0]["cost"] is None
    seconds = project.json("try", file)["wall_seconds"]
    assert project.json("check", file)["stages"][0]["cost"]["seconds"] == pytest.approx(3 * seconds)
    assert "going by 1 try" in project.ledger("check", file).stdout


def paired(project):
    gain = "cells(arm='b').score - cells(arm='a').score"
    gates = {
        "bound": f"lower_bound({gain}, 0.95) > 0",
        "every": f"all({gain} > 0)",
        "quick": "max(cells().wall_seconds) < 9",
    }
    return project.study(grid={"arm": ["a", "b"]}, seeds={"seed": {"range": 5}}, gates=gates)


def test_simulated_pass_rates_agree_with_theory(project):
    protocol = load(project.path / paired(project)).protocol
    found = power.estimate(protocol, power.Assumptions(2, ["2"], correlation=0.5))["gates"]
    exact = stats.nct.sf(stats.t.ppf(0.95, 4), 4, 5**0.5)  # the differences are N(2, 2²)
    assert found["bound"] == pytest.approx({"with_effect": exact, "without": 0.05}, abs=0.04)
    every = {"with_effect": stats.norm.cdf(1) ** 5, "without": 1 / 32}
    assert found["every"] == pytest.approx(every, abs=0.04)
    assert found["quick"] == {"with_effect": None, "without": None}
    with pytest.raises(BadInput, match="no cell has arm=c"):
        power.estimate(protocol, power.Assumptions(2, ["arm=c:1"]))


def test_check_shows_the_simulation(project):
    shown = project.ledger("check", paired(project), "--spread", 1, "--effect", "arm=b:50").stdout
    assert "around 0 (--baseline)" in shown
    assert "+50 on arm=b" in shown and "100%" in shown and "not simulated" in shown
    assert not (project.path / ".ledger").exists()


def test_a_verdict_triggers_the_users_command_once(project):
    script = 'echo "$0" >> "$OUTSIDE/told"; cat > "$OUTSIDE/report"; exit 1'
    command = f"sh -c '{script}' '{{protocol}}: {{outcome}}'"
    file = project.study(
        gates={"high": "min(cells().score) > 9"}, outcomes={"fail": "stop; $(now)"}
    )
    assert "--on-verdict failed" in project.ledger("run", file, "--on-verdict", command).stderr
    project.ledger("run", file, env={"LEDGER_ON_VERDICT": command})
    assert project.mark("told") == "study: stop; $(now)\n"
    assert json.loads(project.mark("report"))["verdict"] == "fail"


def test_the_shell_completes_commands_and_names(project):
    project.ledger("freeze", project.study())
    subprocess.run(
        ["bash", "-n"], input=project.ledger("completion", "bash").stdout, text=True, check=True
    )
    asked = {"_LEDGER_COMPLETE": "bash_complete", "COMP_WORDS": "ledger gate st", "COMP_CWORD": "2"}
    assert project.ledger(env=asked).stdout.split() == ["plain,study", "plain,study/main"]
