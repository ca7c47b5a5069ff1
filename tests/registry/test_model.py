"""Whatever is done, in whatever order, no record or verdict changes and the chain verifies."""

import contextlib
import tempfile

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from support.project import Project

from ledger.api import Ledger
from ledger.errors import Refused, Stopped
from ledger.execution.worker import Observer, Worker, WorkOptions

# What goes wrong is set from outside, so that the frozen code can stay the same.
RUNNER = """
trouble = (OUTSIDE / 'trouble').read_text().split()
if trouble and cell.params['seed'] % 10 == int(trouble[1]):
    if trouble[0] == 'crash':
        raise RuntimeError
    (OUTSIDE / 'trouble').write_text('')
    executor = subprocess.check_output(['ps', '-o', 'ppid=', '-p', str(os.getppid())])
    os.kill(int(executor) if trouble[0] == 'executor' else os.getpid(), signal.SIGKILL)
    time.sleep(60)
return {'score': cell.params['rate'] + %d}
"""


class StopsAfter(Observer):
    """Presses Ctrl-C once so many claims have been made."""

    def __init__(self, claims):
        self.claims = claims

    def claimed(self, stage):
        self.claims -= 1
        if self.claims < 0:
            self.worker.interrupt()


class Study(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = contextlib.ExitStack()
        self.project = Project(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.ledger = self.cleanup.enter_context(Ledger.open(self.project.path, create=True))
        self.draft = {"threshold": 2, "seeds": 2, "code": 0, "confirms": False}
        self.records, self.verdicts, self.receipts = {}, {}, []

    def teardown(self):
        self.cleanup.close()

    @initialize(confirms=st.booleans())
    def begin(self, confirms):
        self.edit(("confirms", confirms), freeze=True)

    @rule(
        change=st.tuples(
            st.sampled_from(["threshold", "seeds", "code", "confirms"]), st.integers(1, 3)
        ),
        freeze=st.booleans(),
    )
    def edit(self, change, freeze):
        draft = self.draft = self.draft | dict([change])
        outside = f"OUTSIDE = Path({str(self.project.outside)!r})\n"
        self.project.study(RUNNER.replace("%d", str(draft["code"])))
        self.project.edit("train.py", "OUTSIDE = Path(os.environ['OUTSIDE'])\n", outside)
        common = {"run": "train:main", "metrics": ["score"], "retries": 1}
        stages = {
            "screen": common
            | {
                "role": "development",
                "grid": {"rate": [1, 2]},
                "seeds": {"seed": 1},
                "select": {"rate": {"value": "cells().rate", "order": "-cells().score"}},
            },
            "confirm": common
            | {
                "after": "screen",
                "params": {"rate": {"selected": "screen.rate"}},
                "seeds": {"seed": list(range(10, 10 + draft["seeds"]))},
                "gates": {"high": f"min(cells().score) >= {draft['threshold']}"},
            },
        }
        self.project.protocol(stages if draft["confirms"] else {"screen": stages["screen"]})
        if freeze:
            self.freeze()

    @rule()
    def freeze(self):
        self.allowed_or_on_record(lambda: self.ledger.freeze(self.project.path / "study.yaml"))

    @rule(
        trouble=st.sampled_from(
            ["", "", "crash 0", "crash 1", "cell 1", "executor 0", "executor 1"]
        ),
        claims=st.sampled_from([1, 3, 99]),
    )
    def work(self, trouble, claims):
        (self.project.outside / "trouble").write_text(trouble)
        observer = StopsAfter(claims)
        observer.worker = Worker(self.ledger.registry, WorkOptions(jobs=1), observer)
        with contextlib.suppress(Stopped):
            observer.worker.run()

    @rule()
    def retry(self):
        self.allowed_or_on_record(lambda: self.ledger.retry("study", "again"))

    @rule(dice=st.integers(0, 3))
    def close(self, dice):
        if dice == 3:  # seldom, since nothing happens afterwards
            self.allowed_or_on_record(lambda: self.ledger.close("study", "enough"))

    def allowed_or_on_record(self, action):
        try:
            action()
        except Refused:
            assert self.ledger.history()[-1]["kind"] == "refusal"

    @invariant()
    def results_stand(self):
        records = {record["id"]: record for record in self.ledger.records("study")}
        assert self.records.items() <= records.items()
        self.records = records
        verdicts = {}
        for stage in self.ledger.status()["protocols"][0]["stages"]:
            report = self.ledger.gate(f"study/{stage['name']}")
            if report["verdict"] in ("pass", "fail", "complete", "abandoned"):
                verdicts[stage["name"]] = [report[key] for key in ("id", "verdict", "outcome")]
        assert self.verdicts.items() <= verdicts.items()
        self.verdicts = verdicts

    @invariant()
    def the_chain_verifies_and_only_grows(self):
        if self.receipts[-1:] != [self.ledger.receipt()]:
            self.ledger.verify(self.receipts[-1] if self.receipts else None)
            self.receipts.append(self.ledger.receipt())


TestStudy = Study.TestCase
TestStudy.settings = settings(
    max_examples=12,
    stateful_step_count=14,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
