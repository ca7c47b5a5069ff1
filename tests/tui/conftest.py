import asyncio
import inspect
import shutil

import pytest
from support.project import Project

RUNNER = """
def main(cell):
    arm, seed = cell.params["arm"], cell.params["seed"]
    print(f"[/x] [bold]{arm}[/bold] \\x1b[31m seed {seed}")
    score = {"plain": 10, "<b>": 12, "[/x]": 20}[arm] + seed / 4 - 3 * ((arm, seed) == ("<b>", 3))
    for step in range(1, 9):
        cell.report(step, score=score * step / (step + 1), loss=1 / step)
    if arm == "[/x]" and seed < 4:
        score = [float("nan"), float("-inf"), None][seed - 1]
    if seed == 13:
        raise RuntimeError("out of [memory]")
    return {"score": score}
"""
SEEN = """
name: seen
question: Is [bold]this[/bold] shown [/x] as text?
limits: [Made up.]
code: [train.py]
stages:
  main:
    run: train:main
    reuse_process: true
    grid: {arm: [plain, "<b>", "[/x]"]}
    seeds: {seed: [1, 2, 3, 4]}
    metrics: [score]
    let:
      gain: cells(arm="<b>").score - cells(arm="plain").score
      means: mean(available(cells().score), by=["arm"])
    gates:
      "acc[clean]": all(gain > 0)
      bound: lower_bound(gain, 0.95) >= -1 and mean(gain) < 5
    outcomes: {pass: adopt, fail: keep_plain}
"""
NEXT = """
name: next
question: And on new seeds?
follows: seen
code: [train.py]
stages:
  open: &open
    run: train:main
    reuse_process: true
    retries: 0
    grid: {arm: [plain]}
    seeds: {seed: [11, 12, 13]}
    metrics: [score]
    gates: {high: mean(available(cells().score)) > 5}
  blind:
    <<: *open
    role: development
    blind: true
    grid: {arm: ["<b>"]}
    gates: {secret: mean(available(cells().score)) > 5}
"""


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    asyncio.run(test(*(pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters)))
    return True


@pytest.fixture(autouse=True)
def _plain_surroundings(monkeypatch):
    for name in ("NO_COLOR", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def _run_once(tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("watched"))
    for name, text in {"train.py": RUNNER, "seen.yaml": SEEN, "next.yaml": NEXT}.items():
        made.write(name, text)
    made.ledger("run", "seen.yaml", code=None)
    made.ledger("run", "next.yaml", code=None)
    return made.path


@pytest.fixture
def studied(project, _run_once):
    """A failed protocol with odd values, and one that follows it, held up by a failed cell."""
    shutil.copytree(_run_once, project.path, dirs_exist_ok=True)
    return project
