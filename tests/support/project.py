"""A user's project in a temporary folder, driven through the real `ledger` command."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import ledger

LEDGER = [sys.executable, "-P", "-m", "ledger"]
_NOT_INHERITED = ("LEDGER_DIR", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_VISIBLE_DEVICES")


def wait_for(condition, seconds=60):
    """Poll until `condition()` is truthy, and return what it gave."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.02)
    return found


def is_running(pid):
    """A zombie does not count."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class Project:
    """`outside` is a folder beyond the snapshot; runners find it in $OUTSIDE, to leave marks."""

    def __init__(self, folder):
        self.path = Path(folder, "project")
        self.outside = Path(folder, "outside")
        self.path.mkdir()
        self.outside.mkdir()
        self.env = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
        self.env["OUTSIDE"] = str(self.outside)
        self._processes = []
        self._opened = None

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def study(self, body="return {'score': cell.params['seed']}", name="study", top=None, **stage):
        """Write `train.py` and a one-stage `NAME.yaml` (stage `main`); keywords set its keys."""
        imports = "import os, signal, subprocess, sys, time\nfrom pathlib import Path\n"
        marks = "OUTSIDE = Path(os.environ['OUTSIDE'])\n"
        function = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        self.write("train.py", f"{imports}{marks}def main(cell):\n{function}\n")
        runner = {} if "command" in stage else {"run": "train:main"}
        stage = runner | {"seeds": {"seed": [1, 2, 3]}, "metrics": ["score"]} | stage
        return self.protocol({"main": stage}, name, **(top or {}))

    def protocol(self, stages, name="study", **top):
        """Write `NAME.yaml`. JSON is YAML too; each top-level key gets its own line."""
        keys = {"name": name, "question": "Does it work?", **top, "stages": stages}
        lines = (f"{key}: {json.dumps(value)}\n" for key, value in keys.items())
        (self.path / f"{name}.yaml").write_text("".join(lines))
        return f"{name}.yaml"

    def ledger(self, *arguments, code=0, cwd=None, env=None):
        """Run a command to its end, and check its exit code (unless None) and its manners."""
        done = subprocess.run(
            [*LEDGER, *map(str, arguments)],
            cwd=cwd or self.path,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert code is None or done.returncode == code, f"{done.stdout}\n{done.stderr}"
        assert "bug in ledger" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, code=0):
        return json.loads(self.ledger(*arguments, "--json", code=code).stdout)

    def start(self, *arguments, env=None):
        """Start a command in the background. Its output goes to the file `process.output`."""
        output = self.outside / f"output-{len(self._processes)}.txt"
        with output.open("w") as file:
            process = subprocess.Popen(
                [*LEDGER, *map(str, arguments)],
                cwd=self.path,
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.output = output
        self._processes.append(process)
        return process

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        command = ["git", *identity, *arguments]
        return subprocess.run(command, cwd=self.path, check=True, capture_output=True, text=True)

    @property
    def api(self):
        """The ledger through Python, which is far quicker to read than through a new process."""
        self._opened = self._opened or ledger.open(self.path)
        return self._opened

    def states(self, name="study"):
        return [cell["state"] for cell in self.api.cells(name)]

    def attempts(self, name="study"):
        """For each cell, the list of its attempts."""
        return [self.api.show(cell["id"])["attempts"] for cell in self.api.cells(name)]

    def outcomes(self, name="study"):
        return [[attempt["outcome"] for attempt in cell] for cell in self.attempts(name)]

    def rows(self, kind):
        return [row for row in self.api.history(everything=True) if row["kind"] == kind]

    def mark(self, name):
        """Wait for a runner to write something to `OUTSIDE / name`, and return it."""
        path = self.outside / name
        return wait_for(lambda: path.exists() and path.read_text())

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        if self._opened is not None:
            self._opened.registry.close()
