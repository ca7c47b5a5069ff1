"""The study that the harness disturbs. Each execution signs in beyond the ledger's reach."""

import json

RUNNER = """
import os, subprocess, time
{at_import}
def main(cell):
    seed, rate = cell.params["seed"], cell.params["rate"]
    name = f"{{rate}}-{{seed}}"
    execution = os.urandom(8).hex()
    witness = os.open(os.environ["WITNESS"], os.O_WRONLY | os.O_APPEND)
    os.write(witness, f"{{name}} {{execution}}\\n".encode())
    os.close(witness)
    left = os.listdir(cell.previous) if cell.previous and cell.previous.exists() else []
    foreign = {{each for each in left + os.listdir() if each.endswith(".pt")}} - {{name + ".pt"}}
    if seed % 2:
        print("training", name)
        cell.report(1, score=0.5)
        with open(name + ".pt", "w") as file:
            file.write("x" * 3000)
    if seed % 7 == 0:
        subprocess.Popen(["sleep", "600"], start_new_session=True)
    time.sleep(0.25 if seed % 5 == 0 else 0.004 * (seed % 5))
    return {{"score": seed * rate, "name": name, "execution": execution, "foreign": len(foreign)}}
"""

SCRIPT = """
name=$1-$2
read execution < /proc/sys/kernel/random/uuid
echo "$name $execution" >> "$WITNESS" || exit 1
foreign=0
for file in *.pt "${LEDGER_PREVIOUS:-.}"/*.pt; do
    [ -e "$file" ] && [ "${file##*/}" != "$name.pt" ] && foreign=1
done
if [ $(($2 % 2)) = 1 ]; then
    echo training; echo '{"score": 0.5}' >> "$LEDGER_PROGRESS"; echo x > "$name.pt"
fi
[ $(($2 % 7)) = 0 ] && { sleep 600 & }
[ $(($2 % 5)) = 0 ] && sleep 0.25
printf '{"score": %s, "name": "%s", "execution": "%s", "foreign": %s}' \\
    $(($1 * $2)) "$name" "$execution" $foreign > "$LEDGER_RESULT"
"""

MODES = ("forked", "command", "reused", "forked in groups", "spawned")


def write(folder, mode):
    """A screen of 12 cells selects a rate, which 60 more confirm."""
    at_import = "HELD = open(__file__)" if mode == "spawned" else ""
    (folder / "train.py").write_text(RUNNER.format(at_import=at_import))
    (folder / "train.sh").write_text(SCRIPT)
    common = {"metrics": ["score"], "retries": 1000, "run": "train:main"}
    if mode == "command":
        common["command"] = "sh train.sh {rate} {seed}"
        del common["run"]
    if mode == "reused":
        common["reuse_process"] = True
    screen = {
        "role": "development",
        "grid": {"rate": [2, 3]},
        "seeds": {"seed": {"range": 6}},
        "let": {"tried": "cells()"},
        "select": {"rate": {"value": "tried.rate", "order": ["-tried.score"]}},
    }
    confirm = {
        "after": ["screen"],
        "grid": {"rate": [1, {"selected": "screen.rate"}]},
        "seeds": {"seed": list(range(100, 130))},
        "let": {"gain": "max(cells().score, by=['seed']) - min(cells().score, by=['seed'])"},
        "gates": {"gains": "lower_bound(gain, 0.95) > 200", "ok": "all(cells().state == 'ok')"},
    }
    if mode == "forked in groups":
        confirm["together"] = ["seed"]
    stages = {"screen": common | screen, "confirm": common | confirm}
    protocol = {"name": "study", "question": "Is anything lost?", "stages": stages}
    (folder / "study.yaml").write_text(json.dumps(protocol, indent=1))


def write_crowded(folder, cells, reuse):
    """Brief cells, for many workers. Were they instant, most workers would stand back."""
    runner = RUNNER.format(at_import="").partition("    left =")[0]
    result = '{"score": seed * rate, "name": name, "execution": execution, "foreign": 0}'
    pause = f"    time.sleep({0.001 if reuse else 0.02})\n"
    (folder / "train.py").write_text(f"{runner}{pause}    return {result}\n")
    stage = {"run": "train:main", "params": {"rate": 1}, "seeds": {"seed": {"range": cells}}}
    stage["reuse_process"] = reuse
    stage |= {"metrics": ["score"], "gates": {"ok": "all(cells().state == 'ok')"}}
    protocol = {"name": "study", "question": "Is anything lost?", "stages": {"main": stage}}
    (folder / "study.yaml").write_text(json.dumps(protocol))


# No format has followed the first yet. This stands in for one that rewrites every row.
NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op

from ledger.store.schema import TRIGGERS

revision, down_revision = "9000", {current!r}


def upgrade():
    with op.batch_alter_table("entries", recreate="always") as batch:
        batch.add_column(sa.Column("added", sa.Integer))
    for trigger in TRIGGERS.values():
        op.execute(trigger)
"""
