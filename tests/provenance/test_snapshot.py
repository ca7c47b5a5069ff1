import os
import shutil
import subprocess
import time

import pytest

from ledger import limits
from ledger.canonical import digest
from ledger.errors import BadInput
from ledger.provenance.git import public_address
from ledger.provenance.manifest import changes, read_manifest
from ledger.provenance.view import View

KEY = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\nnot a real one\n"


def names(taken):
    return set(taken.manifest["files"])


@pytest.fixture(params=["no git", "no commit"])
def loose(request, project):
    """A project in which no file is tracked."""
    return project.init() if request.param == "no commit" else project


def test_a_folder_without_git_is_its_own_root(project, objects):
    taken = project.write("train.py", "src/net.py").snapshot()
    assert names(taken) == {"train.py", "src/net.py"}
    assert (taken.root, taken.commit, taken.dirty) == (project.path, None, False)
    assert taken.tree == digest(taken.manifest)
    assert read_manifest(objects, taken.tree) == taken.manifest
    assert objects.get(taken.manifest["files"]["src/net.py"][0]) == b"src/net.py"


def test_hashing_alone_stores_nothing(project, objects):
    project.write("train.py").objects = None
    tree = project.snapshot().tree
    assert not objects.folder.exists()
    project.objects = objects
    assert project.snapshot().tree == tree


def test_a_repository_without_a_commit_is_dirty(project):
    taken = project.init().write("train.py").snapshot()
    assert (names(taken), taken.commit, taken.dirty) == ({"train.py"}, None, True)


def test_a_subfolder_gives_the_whole_work_tree(project):
    project.write("lib/net.py", "studies/a/train.py").commit()
    taken = project.at("studies/a").snapshot()
    assert (taken.root, names(taken)) == (project.path, {"lib/net.py", "studies/a/train.py"})
    assert (taken.commit, taken.dirty) == (project.git("rev-parse", "HEAD"), False)


def test_an_ignored_folder_is_its_own_root(project):
    project.write("lib.py").write(".gitignore", text="scratch/").commit()
    taken = project.at("scratch/a").write("train.py").snapshot()
    assert (taken.root.name, names(taken), taken.commit) == ("a", {"train.py"}, None)


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (lambda project: project.write("train.py", text="TRAIN.PY"), "changed train.py"),
        (lambda project: (project.path / "train.py").chmod(0o755), "changed train.py"),
        (lambda project: project.write("new/x.py"), "added new/x.py"),
        (lambda project: project.link("alias.py", "train.py"), "added alias.py"),
        (lambda project: (project.path / "train.py").unlink(), "removed train.py"),
        (lambda project: project.git("rm", "train.py"), "removed train.py"),
    ],
)
def test_any_change_on_one_commit_gives_another_tree(project, change, difference):
    before = project.write("train.py", "other.py").commit().snapshot()
    change(project)
    after = project.snapshot()
    assert after.commit == before.commit and after.tree != before.tree
    assert (before.dirty, after.dirty) == (False, True)
    assert changes(before.manifest, after.manifest) == [difference]


def test_a_remembered_manifest_hides_no_change(project, objects, reads):
    project.write("train.py", "other.py").link("alias.py", "train.py").commit()
    project.git("update-index", "--assume-unchanged", "train.py")
    file, link = project.path / "train.py", project.path / "alias.py"

    def edit_unseen():
        before = file.stat()
        file.write_text("TRAIN.PY")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    for change, difference in [
        (edit_unseen, "changed train.py"),
        (lambda: (link.unlink(), link.symlink_to("other.py")), "changed alias.py"),
        (lambda: project.write("new.py"), "added new.py"),
    ]:
        time.sleep(0.06)  # past the tick in which a file's stamp cannot be trusted
        before = project.snapshot()
        reads.clear()
        shutil.rmtree(objects.folder)
        assert project.snapshot() == before and not reads
        assert read_manifest(objects, before.tree) == before.manifest
        change()
        assert changes(before.manifest, project.snapshot().manifest) == [difference]


def test_a_manifest_from_the_tick_of_a_write_is_not_remembered(project, reads, monkeypatch):
    file = project.write("x").path / "x"
    monkeypatch.setattr(time, "time_ns", lambda: file.stat().st_ctime_ns + 1000)
    assert project.snapshot() == project.snapshot() and reads == ["x", "x"]


def test_what_is_left_out_changes_neither_tree_nor_dirty_flag(project):
    before = project.write("train.py", "config.yml").commit().snapshot()
    project.write("plan.yaml", "plan.md", "data/x", "test.npz", "books/ledger.db", ".env")
    offered = []

    def protocols(paths):
        offered.extend(path.name for path in paths)
        return {project.path / "plan.yaml", project.path / "plan.md"}

    after = project.snapshot(inputs=["data", "test.npz", "books"], protocols=protocols)
    assert (after.tree, after.dirty) == (before.tree, False)
    assert sorted(offered) == ["config.yml", "plan.yaml"]


def test_environments_caches_bundles_and_ledgers_are_never_code(loose):
    loose.write("train.py", "a/.ledger/ledger.db", "a/__pycache__/x.pyc", ".mypy_cache/x")
    loose.write("env/pyvenv.cfg", "env/lib/x.py", "mamba/conda-meta/history", "mamba/bin/x")
    loose.write("audit/bagit.txt", "audit/data/chain.jsonl")
    os.mkfifo(loose.path / "pipe")
    assert names(loose.snapshot()) == {"train.py"}


def test_an_environment_made_in_the_project_folder(loose):
    assert names(loose.write("train.py", "pyvenv.cfg", "lib/x.py").snapshot()) == {"train.py"}


def test_a_huge_ignored_folder_is_pointed_out_and_not_read(project):
    project.write(".gitignore", text="big/\ndata/\nenv/\n__pycache__/\n*.egg-info/").commit()
    project.write("big/x", "data/train.npz", "env/pyvenv.cfg", "__pycache__/x", "a.egg-info/x")
    project.write(".ledger/objects/x").write(".ledger/.gitignore", text="*")
    os.truncate(project.path / "big/x", 100 * 2**30)
    taken = project.snapshot(inputs=["data/train.npz"])
    assert (names(taken), taken.ignored_folders) == ({".gitignore"}, ["big"])


def test_submodules_and_nested_repositories(project):
    library = project.at("../library").write("net.py").write(".gitignore", text="*.log").commit()
    project.write("train.py").init().git("submodule", "add", str(library.path), "vendor/net")
    clean = project.commit().snapshot()
    assert "vendor/net/net.py" in names(clean) and not clean.dirty
    assert not project.snapshot(["vendor/net/net.py"]).dirty

    project.write("vendor/net/extra.py", "vendor/net/run.log")
    assert project.snapshot().dirty
    project.at("clone").write("tool.py").commit()
    added = changes(clean.manifest, project.snapshot().manifest)
    assert added == ["added clone/tool.py", "added vendor/net/extra.py"]

    project.at("vendor/net").commit()
    assert project.snapshot(["vendor"]).dirty
    assert project.snapshot(["vendor/net/net.py"]).dirty
    project.git("submodule", "deinit", "--force", "vendor/net")
    assert names(project.snapshot(["vendor", "train.py"])) == {"train.py"}


def test_a_linked_work_tree(project):
    project.write("train.py").commit().git("worktree", "add", "../second")
    taken = project.at("../second").snapshot()
    assert (names(taken), taken.commit) == ({"train.py"}, project.git("rev-parse", "HEAD"))


@pytest.mark.parametrize("committed", [False, True])
def test_odd_names_arrive_in_a_view(project, objects, tmp_path, committed):
    odd = ["a b.py", "é/ü.py", "line\nbreak", '"q"', "back\\slash", "-rf", ":(top)x", "*", "$float"]
    project.init().write(*odd)
    taken = (project.commit() if committed else project).snapshot()
    View(tmp_path / "view", objects, taken.tree, {}).build()
    assert [(tmp_path / "view" / name).read_text() for name in odd] == odd
    assert names(project.snapshot([":(top)x", "*", "é"])) == {":(top)x", "*", "é/ü.py"}


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="APFS refuses such names")
def test_a_name_that_is_not_utf8(project, objects):
    name = os.fsdecode(b"caf\xe9.py")
    assert list(read_manifest(objects, project.init().write(name).snapshot().tree)["files"]) == [
        name
    ]


def test_code_names_what_is_taken_even_if_ignored(project):
    project.write(".gitignore", text="*.so\nbuilt/").write("lib/a.py", "lib/a.so", "other.py")
    study = project.at("study").write("train.py", "notes.txt", "fast.so", "built/b.so")
    project.commit().write("other.py", text="edited")
    taken = study.snapshot(["train.py", "../lib/"])
    assert (names(taken), taken.dirty) == ({"study/train.py", "lib/a.py"}, False)
    for entry, name in [("fast.so", "study/fast.so"), ("built", "study/built/b.so")]:
        taken = study.snapshot([entry])
        assert (names(taken), taken.dirty) == ({name}, True)
    assert study.snapshot(["../other.py"]).dirty


def test_code_above_the_root_raises_the_root(loose):
    loose.write("train.py").at("../common").write("util.py")
    taken = loose.snapshot(["train.py", "../common"])
    assert (taken.root, names(taken)) == (loose.path.parent, {"project/train.py", "common/util.py"})


def test_code_that_does_not_exist(project):
    with pytest.raises(BadInput, match=r"`code` names 'trian\.py'"):
        project.snapshot(["trian.py"])


def test_an_input_cannot_hold_the_project(project):
    with pytest.raises(BadInput, match="holds the protocol's own folder"):
        project.snapshot(inputs=["."])


def test_untracked_credentials_are_withheld_unless_named(loose, objects):
    by_name = [".env", "a/.env.local", ".netrc", ".aws/config", "id_ed25519", "hf_token.txt"]
    harmless = [".env.example", "tokenizer.json", "id_to_token.json", "token.py", "cert.pem"]
    loose.write(*by_name, *harmless).write("deploy", "gcp.json", text=KEY).link("alias", ".env")
    taken = loose.snapshot()
    assert names(taken) == set(harmless)
    assert taken.withheld == sorted([*by_name, "deploy", "gcp.json", "alias"])
    assert not any(b"PRIVATE" in path.read_bytes() for path in objects.folder.glob("*/*"))
    assert names(loose.snapshot([".env", "a"])) == {".env"}


def test_a_tracked_file_is_no_secret(project):
    assert names(project.write(".env").commit().snapshot()) == {".env"}


@pytest.mark.parametrize(
    ("address", "public"),
    [
        ("https://me:p@ss/word@example.org/a/b.git", "https://example.org/a/b.git"),
        ("https://token@example.org/a?access_token=x", "https://example.org/a"),
        ("ssh://me@example.org:22/a", "ssh://example.org:22/a"),
        ("git@example.org:a/b.git", "example.org:a/b.git"),
        ("/home/me/a", None),
        ("file:///home/me/a", None),
        ("ext::connect --password x", None),
    ],
)
def test_remotes_lose_their_credentials(address, public):
    assert public_address(address) == public


def test_the_remote_is_origin(project):
    project.init().git("remote", "add", "fork", "https://example.org/fork")
    project.git("remote", "add", "origin", "https://me:secret@example.org/a")
    assert project.snapshot().remote == "https://example.org/a"


def test_links_inside_stay_links_and_others_are_withheld(loose):
    loose.at("../elsewhere").write("util.py", "big/x")
    loose.write("src/net.py").link("a/absolute", loose.path / "src/net.py").link("lib", "src")
    loose.link("util.py", "../elsewhere/util.py").link("big", "../elsewhere/big")
    loose.link("broken", "nowhere").link("loop", "loop")
    taken = loose.snapshot()
    assert names(taken) == {"src/net.py"}
    assert taken.manifest["links"] == {"a/absolute": "../src/net.py", "lib": "src"}
    assert taken.withheld == ["big", "broken", "loop", "util.py"]

    named = loose.snapshot([".", "util.py", "big"])
    assert names(named) == {"src/net.py", "util.py", "big/x"}
    assert named.withheld == ["broken", "loop"]


def test_a_link_does_not_bring_in_an_ignored_file(project):
    project.write(".gitignore", text="private").write("private").link("public", "private")
    taken = project.commit().snapshot()
    assert (names(taken), taken.withheld) == ({".gitignore"}, ["public"])


def test_a_tracked_folder_that_became_a_link_is_not_followed(project):
    project.write("train.py", "data/x").commit()
    shutil.move(project.path / "data", project.path.parent / "moved")
    taken = project.link("data", "../moved").snapshot()
    assert (names(taken), taken.withheld) == ({"train.py"}, ["data"])


def test_a_sealed_input_is_reached_by_no_other_name(loose, objects, tmp_path):
    loose.write("train.py", "raw/test.npz", "raw/README").link("test.npz", "raw/test.npz")
    loose.link("alias", "raw/test.npz").link("mirror", "raw")
    assert names(loose.snapshot(["alias", "mirror"], inputs=["test.npz"])) == {"mirror/README"}
    taken = loose.snapshot(inputs=["test.npz"])
    assert names(taken) == {"train.py", "raw/README"}
    View(tmp_path / "sealed", objects, taken.tree, {}).build()
    assert not (tmp_path / "sealed/alias").exists()
    View(tmp_path / "open", objects, taken.tree, {"test.npz": loose.path / "test.npz"}).build()
    assert (tmp_path / "open/alias").read_text() == "raw/test.npz"


@pytest.mark.parametrize("store", ["../disk", "store", "store-with-code"])
def test_an_input_behind_a_linked_folder_keeps_its_usual_path(loose, objects, tmp_path, store):
    loose.write("train.py", f"{store}/train.npz", f"{store}/test.npz", "store-with-code/get.sh")
    taken = loose.link("data", store).snapshot(inputs=["data/train.npz", "data/test.npz"])
    assert (names(taken), taken.withheld) == ({"train.py", "store-with-code/get.sh"}, [])
    links = {"data/train.npz": loose.path / "data/train.npz"}
    View(tmp_path / "view", objects, taken.tree, links).build()
    assert (tmp_path / "view/data/train.npz").read_text() == f"{store}/train.npz"
    assert not (tmp_path / "view/data/test.npz").exists()


def test_a_project_reached_through_a_link(project):
    project.write("train.py", "data/x").commit()
    (project.path.parent / "shortcut").symlink_to(project.path)
    taken = project.at("../shortcut").snapshot(inputs=["data"])
    assert (taken.root, names(taken)) == (project.path, {"train.py"})


def test_limits_name_the_culprits_before_anything_is_read(loose, reads, monkeypatch):
    loose.write("train.py", "model.pt", *(f"images/{number}" for number in range(9)))
    os.truncate(loose.path / "model.pt", limits.SNAPSHOT_BYTES + 1)
    with pytest.raises(BadInput, match=r"(?s)are:\n  model\.pt \(2,048\.0 MiB\).*`inputs`"):
        loose.snapshot()
    monkeypatch.setattr(limits, "SNAPSHOT_FILES", 8)
    with pytest.raises(BadInput, match=r"(?s)over 8 files. Most are in:\n  images/.*`code`"):
        loose.snapshot()
    assert reads == []


def test_a_repository_that_git_cannot_read_is_not_taken_whole(project, monkeypatch):
    project.write("train.py").commit().write(".git/index", text="damaged")
    with pytest.raises(BadInput, match="git cannot read the repository"):
        project.snapshot()
    monkeypatch.setenv("PATH", str(project.path))
    with pytest.raises(BadInput, match="git is not installed"):
        project.snapshot()


def test_the_variables_of_a_git_hook_are_disregarded(project, monkeypatch):
    before = project.write("train.py").commit().snapshot()
    monkeypatch.setenv("GIT_DIR", str(project.at("../other").write("x").commit().path / ".git"))
    assert project.snapshot() == before


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_an_unreadable_file_is_named(project):
    (project.write("private.py").path / "private.py").chmod(0)
    with pytest.raises(BadInput, match=r"Cannot read .*private\.py.*Permission denied"):
        project.snapshot()


def test_a_merge_conflict_is_taken_as_it_stands(project, objects):
    project.write("train.py").commit().git("branch", "other")
    project.write("train.py", text="ours").commit().git("switch", "other")
    project.write("train.py", text="theirs").commit()
    with pytest.raises(subprocess.CalledProcessError):
        project.git("merge", "-")
    taken = project.snapshot()
    assert taken.dirty and b"<<<<<<<" in objects.get(taken.manifest["files"]["train.py"][0])


def test_a_snapshot_leaves_the_repository_alone(project):
    project.write("train.py").commit().write("train.py")
    before = (project.path / ".git/index").stat()
    assert not project.snapshot().dirty
    assert (project.path / ".git/index").stat().st_ino == before.st_ino
