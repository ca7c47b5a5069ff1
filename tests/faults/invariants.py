"""What must hold after every round, whatever was done to it."""

import contextlib
import re
import sqlite3
from collections import Counter

import ledger

# The harness garbles with zero bytes, so a line without any is whole.
_SPOOLED_RESULT = re.compile(
    rb'(?m)^\w{8} \["(?:finished|returned)",[^\0\n]*"execution":"([-\w]+)"[^\0\n]*\]\n'
)


def spooled_results(project):
    """The executions whose results are in a spool, found without the product's reader."""
    found = set()
    for path in project.glob(".ledger/spools/*"):
        with contextlib.suppress(FileNotFoundError):
            found.update(name.decode() for name in _SPOOLED_RESULT.findall(path.read_bytes()))
    return found


def conclusion(project):
    with ledger.open(project) as opened:
        report = opened.gate("study")
        scores = [(cell["params"], cell["metrics"]["score"]) for cell in opened.cells("study")]
    gates = [(gate["name"], gate["passed"], gate["value"]) for gate in report["gates"]]
    return report["verdict"], gates, scores


def check(project, witness, receipts, spooled):
    """Returns how many executions, attempts, records and unaccounted marks there were."""
    with ledger.open(project) as opened:
        for receipt in receipts:
            opened.verify(receipt)
        cells, rows = opened.cells("study"), opened.history(everything=True)
        assert not opened.status()["claims"], "a claim is still open"
    with contextlib.closing(sqlite3.connect(project / ".ledger/ledger.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    bodies = [row["body"] for row in rows]
    records = Counter(body["cell"] for body in bodies if body["kind"] == "record")
    assert records == Counter(cell["id"] for cell in cells), "not exactly one record a cell"

    executions = dict(line.split()[::-1] for line in witness.read_text().splitlines())
    began, unaccounted = Counter(executions.values()), _unaccounted(rows)
    for cell in cells:
        name, found = "{rate}-{seed}".format(**cell["params"]), cell["metrics"]
        assert found["name"] == executions[found["execution"]] == name, f"{name} got {found}"
        assert not found["foreign"], f"{name} saw another cell's files"
        assert began[name] <= cell["attempts"] + unaccounted[cell["id"]], f"{name} ran unseen"

    lost = spooled - {cell["metrics"]["execution"] for cell in cells}
    assert not lost, f"finished results were lost: {[executions[each] for each in lost]}"
    left = [*project.glob(".ledger/scratch/*"), *project.glob(".ledger/locks/*.lock")]
    assert not left, f"left behind: {left}"
    return {
        "executions": len(executions),
        "attempts": sum(cell["attempts"] for cell in cells),
        "records": len(records),
        "unaccounted": unaccounted.total(),
    }


def _unaccounted(rows):
    ids, marks = {}, Counter()
    for row in rows:
        body = row["body"]
        if body["kind"] == "cell":
            ids[body["stage"], body["index"]] = row["id"]
        elif body["kind"] == "end":
            marks.update(ids[body["stage"], index] for index in body["unaccounted"])
    return marks
