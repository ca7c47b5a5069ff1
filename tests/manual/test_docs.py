"""The docs are held true: their commands run, their output appears, and their examples load.

In a page that is run, a block whose first line is `# NAME` is saved as that file, an `sh` block is
run line by line (`# exits N` expects a status), and each line of a `text` block must appear in the
output of the `sh` block before it, with … standing for anything.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from manual import cli_reference

from ledger.api import Ledger
from ledger.protocol.load import load

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
RUN = ["README.md", "docs/tutorial.md", "docs/staged-studies.md", "docs/bug-after-freezing.md"]
RUN_BY_CI = ("make ", "pip install ")
TOP_KEYS = ("code", "inputs", "limits", "cites")
# What a fragment of a stage may refer to.
AXES = ("rate", "method", "network", "mode", "statistic")
STAGE = {
    "command": "train {seed}",
    "seeds": "{seed: [1, 2, 3, 4, 5]}",
    "metrics": "[accuracy, loss, p, p_value, alignment]",
}


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text())


@pytest.mark.parametrize("name", RUN)
def test_a_pages_commands_do_what_it_says(project, name):
    path = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    output, commands = "", 0
    for language, text in blocks(ROOT / name):
        if file := re.match(r"# (\w+\.\w+)\n", text):
            project.write(file[1], text)
        elif language == "sh":
            output = ""
            for line in (line for line in text.splitlines() if not line.startswith(RUN_BY_CI)):
                done = subprocess.run(
                    ["bash", "-c", f"{line}\n"],
                    cwd=project.path,
                    env=project.env | {"PATH": path},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
                expected = re.search(r"# exits (\d+)", line)
                assert done.returncode == (int(expected[1]) if expected else 0), done.stdout
                output, commands = output + done.stdout, commands + 1
        elif language == "text":
            for line in text.splitlines():
                pieces = (r"\s+".join(map(re.escape, part.split())) for part in line.split("…"))
                assert re.search(".*".join(pieces), output), f"{line!r} is not in:\n{output}"
    assert commands


EXAMPLES = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in PAGES
    for number, (language, text) in enumerate(blocks(page))
    if language == "yaml"
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_yaml_example_is_a_sound_protocol_or_part_of_one(tmp_path, example):
    keys = re.findall(r"(?m)^(\w+):", example)
    if "stages" not in keys:
        top, own = (example, "") if keys[0] in TOP_KEYS else ("", example)
        axes = "".join(f", {axis}: [1, 2]" for axis in AXES if axis in example)
        context = STAGE | {"grid": f"{{arm: [plain, dropout, floor_2]{axes}}}"}
        rest = {key: value for key, value in context.items() if key not in keys}
        if "metrics_from: {accuracy" in example:
            rest["metrics"] = "[accuracy]"
        stage = own + "".join(f"{key}: {value}\n" for key, value in rest.items())
        example = f"name: example\n{top}stages:\n  main:\n{textwrap.indent(stage, '    ')}"
    (tmp_path / "example.yaml").write_text(example)
    assert load(tmp_path / "example.yaml", will_run=False).protocol.stages


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```$|`[^`\n]*`", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    names = (str(page.relative_to(ROOT)) for page in PAGES if page.name != "README.md")
    assert [name for name in names if f"({name})" not in readme] == []


def test_the_command_reference_is_current():
    assert cli_reference.PAGE.read_text() == cli_reference.page(), (
        "run tests/manual/cli_reference.py"
    )


def test_the_python_reference_covers_every_method():
    reference = (ROOT / "docs" / "python.md").read_text()
    public = (name for name in vars(Ledger) if not name.startswith("_"))
    assert [name for name in public if f"{name}(" not in reference] == []
