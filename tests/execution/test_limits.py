"""What a runner gives is bounded. Every process here runs under a memory cap."""

import hashlib
import json
import re
import resource
import subprocess
from pathlib import Path

from support.project import LEDGER

from ledger import limits
from ledger.execution.capture import Capture
from ledger.execution.workspace import FURTHER_ARTIFACTS
from ledger.store.layout import AttemptFolder

MEMORY_BYTES = 400 * 2**20


def run(project, body=None, *, cases, **stage):
    """Each case's only attempt, with its cell's metrics."""
    stage = {"grid": {"case": cases}, "seeds": {"seed": 1}, "retries": 0} | stage
    stage["max_failed"] = len(cases) - 1
    done = subprocess.run(
        [*LEDGER, "run", project.study(body or "pass", **stage)],
        cwd=project.path,
        env=project.env | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    project.api.verify()
    found = zip(cases, project.attempts(), project.api.cells("study"), strict=True)
    return {case: attempt | {"metrics": cell["metrics"]} for case, (attempt,), cell in found}


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def test_results_and_reports_at_and_past_their_limits(project):
    body = """
    def nested(depth):
        value = 1
        for _ in range(depth):
            value = [value]
        return value
    case = cell.params['case']
    sys.setrecursionlimit(10_000)
    if case == 'more digits':
        sys.set_int_max_str_digits(0)
    if case == 'large report':
        cell.report(1, text='x' * 2**16)
    if case == 'deep report':
        for depth in (40, 900, 3000):
            cell.report(nested(depth), score=1)
            cell.report(1, score=nested(depth))
        cell.report(10**400, score=10**400)
    return {'score': {
        'large': 'x' * (2**20 - 30), 'larger': 'x' * 2**20, 'deep': nested(31),
        'deeper': nested(32), 'deepest': nested(3000), 'digits': 10**4299, 'more digits': 10**4300,
    }.get(case, 1)}
    """
    cases = ["larger", "large", "deeper", "deepest", "deep", "more digits", "digits"]
    cases += ["large report", "deep report"]
    gates = {"huge": "all(cells(case='digits').score > 0)"}
    found = run(project, body, cases=cases, gates=gates)
    assert {case: each["error"] for case, each in found.items() if "error" in each} == {
        "larger": "The result takes 1,048,599 bytes, and the limit is 1,048,576. "
        "Write large data to a file in `cell.dir`.",
        "deeper": "The result is nested more than 32 deep.",
        "deepest": found["more digits"]["error"],
        "more digits": "The result could not be read. It may nest up to 32 deep, and an integer "
        "may have up to 4,300 digits.",
        "large report": "A report takes 65,560 bytes, and the limit is 65,536. "
        "Write large data to a file in `cell.dir`.",
    }
    assert found["digits"]["metrics"] == {"score": 10**4299}
    assert found["deep report"]["progress"]["last"] == {"score": 10**400}
    assert "nested more than 32" in project.api.logs(found["deep report"]["id"])["log"]
    assert project.api.gate("study")["verdict"] == "pass", project.api.gate("study")["gates"]
    project.api.export("study", project.outside / "bundle")


def test_floods_from_a_python_runner_fill_neither_the_disk_nor_the_ledger(project):
    body = """
    case = cell.params['case']
    if case == 'log':
        print('first')
        for _ in range(600):
            os.write(1, b'x' * 2**20)
        print('last')
    if case == 'reports':
        for step in range(20_000):
            cell.report(step, score=step, text='x' * 900)
    if case == 'names':
        for step in range(600):
            cell.report(step, **{f'layer{step}': 'x' * 60_000, f'{step}' + 'n' * 2000: 1})
    if case == 'files':
        os.mkdir('frames')
        Path('model.pt').write_text('weights')
        for number in range(4000):
            os.link('model.pt', f'frames/{number:0240}')
    return {'score': 1}
    """
    found = run(project, body, cases=["log", "reports", "names", "files"])
    log = project.api.logs(found["log"]["id"])["log"]
    assert log.startswith("first\n") and log.endswith("last\n") and "were left out" in log
    assert len(log) < limits.LOG_HEAD_BYTES + limits.LOG_TAIL_BYTES + 100

    assert project.api.logs(found["reports"]["id"])["curve"][-1]["step"] == 19_999
    assert found["reports"]["progress"]["last_finite"]["score"] == 19_999
    assert found["reports"]["curve"]["size"] < 1.1 * limits.CURVE_BYTES
    assert found["names"]["curve"]["size"] < 2 * limits.CURVE_BYTES

    listed = found["files"]["artifacts"]
    listing = Path(found["files"]["folder"], "artifacts", FURTHER_ARTIFACTS).read_bytes()
    further = {name for line in listing.splitlines() for name in json.loads(line)}
    assert listed.pop(FURTHER_ARTIFACTS)["sha256"] == hashlib.sha256(listing).hexdigest()
    assert "model.pt" in listed and further and len(further | listed.keys()) == 4001
    assert (project.path / ".ledger/ledger.db").stat().st_size < 1.5 * 2**20


def test_a_command_that_floods_its_progress_is_still_stopped_at_its_cap(project):
    project.write("run.sh", """exec yes '{"score": 1}' >> "$LEDGER_PROGRESS" """)
    (found,) = run(project, command="sh run.sh", cases=["flood"], wall_cap="1s").values()
    assert found["outcome"] == "timeout"
    assert size_of(project.path / ".ledger") < 2 * limits.CURVE_BYTES


def test_a_pattern_never_takes_an_early_match_for_the_last(project):
    script = """
    echo "score: 1"; head -c 17000000 /dev/zero; echo; echo "score: 2"
    case $1 in
        hidden) head -c 2000000 /dev/zero ;;
        late) head -c 2000000 /dev/zero; echo; echo "score: 3" ;;
        long) printf "score: 1%05000d" 0 ;;
    esac
    """
    project.write("run.sh", script)
    stage = {"command": "sh run.sh {case}", "metrics_from": {"score": "score: ([0-9]+)"}}
    found = run(project, cases=["hidden", "whole", "late", "long"], **stage)
    assert [found[case]["metrics"] for case in ("whole", "late")] == [{"score": 2}, {"score": 3}]
    assert "its middle was left out" in found["hidden"]["error"]
    assert "5,001 characters" in found["long"]["error"]


def test_a_curve_stays_small_over_a_year_of_reports(tmp_path):
    capture = Capture(AttemptFolder(str(tmp_path)), ["score"])
    for hour in range(24 * 365):
        capture.report(hour, {"score": "x" * 60_000}, 3600.0 * hour)
    assert capture.close()["curve"]["size"] < 25 * 2**20


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text()
    units = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
    stated = {}
    for text, name in re.findall(r"\| ([0-9][^|]*) \| `([A-Z_]+)` \|", page):
        number, _, unit = text.replace(",", "").partition(" ")
        stated[name] = int(number) * units.get(unit, 1)
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}
