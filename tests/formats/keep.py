"""Keeps a ledger and a bundle of a new format:  PYTHONPATH=tests python tests/formats/keep.py 2

Run it once for each released format. What it has written is never replaced.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.project import Project

RUNNER = r"""
echo "rate $1, seed $2"
echo '{"step": 1, "score": 0.5}' >> "$LEDGER_PROGRESS"
echo "weights" > model.txt
case $1 in
    7) sleep 60 ;;
    8) exit 1 ;;
    9) score=NaN ;;
    *) score=$1.$(($2 % 10))5 ;;
esac
echo "{\"score\": $score, \"odd\": [-0.0, 1e16, -Infinity, null, 18446744073709551615, \"é\"]}" \
    > "$LEDGER_RESULT"
"""
STAGE = {"command": "sh run.sh {rate} {seed}", "metrics": ["score"]}
SCREEN = STAGE | {
    "role": "development",
    "grid": {"rate": [1, 2, 7, 8, 9]},
    "seeds": {"seed": 0},
    "wall_cap": "3s",
    "retries": 1,
    "max_failed": 1,
    "select": {"rate": {"value": "cells().rate", "order": "-cells().score"}},
}
CONFIRM = STAGE | {
    "after": "screen",
    "opens": "test",
    "blind": True,
    "grid": [{"arm": "plain", "rate": 1}, {"arm": "tuned", "rate": {"selected": "screen.rate"}}],
    "seeds": {"seed": [11, 12, 2**53 + 1]},
    "together": "seed",
    "let": {"means": "mean(cells().score, by=['arm'])"},
    "gates": {
        "bound": "lower_bound(cells(arm='tuned').score, 0.95) > 2",
        "every": "all(cells(arm='tuned').score - cells(arm='plain').score > 1)",
    },
    "outcomes": {"fail": "keep_plain"},
}


def eventful(project):
    """Every kind of row that needs no outside party, and work that is still queued."""
    bare = project.outside / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    project.env["VIRTUAL_ENV"] = str(bare)
    project.write("run.sh", RUNNER)
    project.write("test.txt", "sealed")
    project.write("study.md", "The prose.")
    top = {"document": "study.md", "limits": "A toy.", "code": "run.sh"}
    top["inputs"] = {"test": {"path": "test.txt", "sealed": True}}
    project.ledger("freeze", project.protocol({"screen": SCREEN | {"retries": 5}}, **top))
    file = project.protocol({"screen": SCREEN, "confirm": CONFIRM}, **top)
    project.ledger("try", file)
    project.ledger("run", file)
    project.edit(file, "> 1)", ">= 1)")
    project.ledger("freeze", file, code=4)
    project.ledger("note", "study", "Kept to test later versions.")
    project.ledger("replay", project.api.cells("study")[0]["id"])
    rows = [f"{rate},0,{rate}.5" for rate in SCREEN["grid"]["rate"]]
    project.write("old.csv", "\n".join(["rate,seed,score", *rows]))
    project.ledger("import", "study/screen", "old.csv")
    later = {
        "stuck": STAGE | {"params": {"rate": 8}, "seeds": {"seed": 21}, "retries": 0},
        "queued": STAGE | {"params": {"rate": 3}, "seeds": {"seed": 22}},
    }
    project.ledger("freeze", project.protocol(later, "sequel", follows="study", code="run.sh"))
    project.ledger("worker", "sequel/stuck")
    project.ledger("retry", "sequel", "--reason", "Once more.")
    project.ledger("close", "sequel/stuck", "--reason", "Enough.")


def main(format):
    kept = Path(__file__).parent / format
    kept.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        eventful(project)
        project.ledger("export", "study", kept.absolute() / "bundle.zip")
        (project.path / ".ledger" / "hashes.cache").unlink()  # it holds this machine's paths
        shutil.make_archive(kept / "ledger", "zip", project.path / ".ledger")
        rows = [[row["kind"], row["id"]] for row in project.api.history(everything=True)]
        expected = {"receipt": project.api.receipt(), "rows": rows}
        (kept / "expected.json").write_text(json.dumps(expected).replace("], ", "],\n") + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
