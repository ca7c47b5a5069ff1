"""Projects as they really are, from the freeze to the verdict."""

import os
import shutil
import subprocess
import sys

import pytest

READS = "return {'score': ' '.join(Path(name).read_text() for name in cell.params['files'])}"


def scores(project, name="study"):
    return [record["score"] for record in project.api.records(name)]


def committed(project):
    project.git("init", "-b", "main")
    project.git("add", ".")
    project.git("commit", "-m", "First")


def test_a_repository_without_a_commit(project):
    project.git("init")
    project.ledger("run", project.study())
    revision = project.rows("revision")[0]["body"]
    assert scores(project) == [1, 2, 3] and (revision["commit"], revision["dirty"]) == (None, True)


def test_a_subfolder_with_a_submodule_links_and_a_huge_ignored_folder(project):
    library = project.outside / "library"
    library.mkdir()
    (library / "part.txt").write_text("submodule")
    for step in (["init"], ["add", "."], ["commit", "-m", "First"]):
        project.git("-C", library, *step)
    project.write("common/config.txt", "above")
    project.write(".gitignore", "data/")
    os.truncate(project.write("data/images.bin", ""), 100 * 10**9)
    files = ["../../common/config.txt", "linked/config.txt", "../../vendor/part.txt"]
    project.study(READS, params={"files": files}, seeds={"seed": 1})
    folder = project.write("expériences/run one/.keep", "").parent
    for name in ("train.py", "study.yaml"):
        (project.path / name).rename(folder / name)
    (folder / "linked").symlink_to("../../common")
    committed(project)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
    project.ledger("init", "--bare")
    assert "data" in project.ledger("freeze", "study.yaml", cwd=folder).stdout
    for name in ("common", "vendor"):
        shutil.rmtree(project.path / name)
    project.ledger("worker")
    assert scores(project) == ["above above submodule"]
    project.api.verify()


def test_a_real_editable_install_runs_from_the_snapshot(project):
    """`package-dir` with two roots makes setuptools install an import hook, not a path."""
    environment = project.outside / "env"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    project.write("src/mine/__init__.py", "")
    project.write("src/mine/model.py", "VALUE = 'frozen'")
    project.write("tools/__init__.py", "")
    project.write(
        "pyproject.toml",
        """
        [project]
        name = "mine"
        version = "1"
        [tool.setuptools]
        packages = ["mine", "my_tools"]
        package-dir = {mine = "src/mine", my_tools = "tools"}
        """,
    )
    # Our own setuptools builds it, so that nothing is downloaded.
    build = f"from setuptools.build_meta import build_editable as b; b({str(project.outside)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=project.path, check=True, capture_output=True)
    pip = [environment / "bin/pip", "install", "--no-index", *project.outside.glob("*.whl")]
    subprocess.run(pip, check=True, capture_output=True)
    assert list(environment.glob("lib/*/site-packages/__editable__*finder.py"))
    project.study("import mine.model\nreturn {'score': mine.model.VALUE}", seeds={"seed": 1})
    project.ledger("freeze", "study.yaml", "--python", environment)
    shutil.rmtree(project.path / "src")
    project.ledger("worker", "--python", environment)
    assert scores(project) == ["frozen"]


def test_a_project_that_moves_keeps_working(project):
    project.write("data.txt", "the data")
    top = {"inputs": {"data": "data.txt"}}
    receipt = project.json("freeze", project.study(READS, top=top, params={"files": ["data.txt"]}))
    project.path = project.path.rename(project.path.with_name("moved, with spaces é%20?"))
    assert project.json("freeze", "study.yaml")["receipt"] == receipt["receipt"]
    project.ledger("worker")
    assert scores(project) == ["the data"] * 3
    project.ledger("verify", "--receipt", receipt["receipt"])


def test_a_ledger_that_moves_without_its_project_keeps_working(project):
    project.ledger("freeze", project.study())
    away = (project.path / ".ledger").rename(project.outside / "archive")
    shutil.rmtree(project.path)
    project.path.mkdir()
    project.ledger("worker", "--ledger", away)
    assert project.json("gate", "study", "--ledger", away)["verdict"] == "complete"


@pytest.fixture
def as_user(project):
    """Run a command as another user, who may read all that root can but write only by the rules."""
    if os.geteuid() != 0 or not shutil.which("setpriv"):
        pytest.skip("becoming another user takes root")

    def run(user, *arguments, code=0):
        identity = [f"--reuid={user}", "--regid=61000", "--clear-groups"]
        reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        # With its real user changed too, `access` would no longer see the capability.
        keep = ["--securebits=+no_setuid_fixup"]
        command = ["setpriv", *identity, *keep, *reading, sys.executable, "-m", "ledger"]
        done = subprocess.run(
            [*command, *map(str, arguments)],
            cwd=project.path,
            env=project.env | {"HOME": str(project.outside)},
            umask=0o002,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr
        return done

    return run


def test_two_unix_users_share_a_ledger(project, as_user):
    body = """
    Path('out').mkdir()
    Path('out/last.pt').write_text('x')
    print('hello')
    assert cell.params['seed'] != 2 or os.getuid() == 61002
    return {'score': os.getuid()}
    """
    file = project.study(body, retries=0)
    os.chown(project.path, 0, 61000)
    project.path.chmod(0o2775)
    as_user(61001, "run", file, code=3)
    as_user(61002, "retry", "study", "--reason", "my turn")
    as_user(61002, "run", file)
    as_user(61001, "verify")
    assert scores(project) == [61001, 61002, 61001]


def test_a_read_only_ledger_can_be_read_verified_and_exported(project, as_user):
    project.ledger("run", project.study())
    project.outside.chmod(0o777)
    for look in (
        ["status"],
        ["gate", "study"],
        ["cells", "study"],
        ["verify"],
        ["check", "study.yaml"],
    ):
        as_user(61001, *look)
    as_user(61001, "export", "study", project.outside / "bundle")
    assert "write access" in as_user(61001, "note", "study", "hello", code=2).stderr
    assert "permission" in as_user(61001, "worker", code=2).stderr.lower()
