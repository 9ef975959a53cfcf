"""A path that is huge, sparse, very deep or unreadable blocks no other, and can be discarded."""

import os
from pathlib import Path

import pytest
from harness import python
from named import Jail
from staged import Project

NEST = "for _ in range({}): os.makedirs('{}', exist_ok=True); os.chdir('{}')\nopen('f', 'w')"
DEEP, LONG = NEST.format(2000, "d", "d"), NEST.format(30, "d" * 200, "d" * 200)


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize(
    ("nest", "cause"), [(DEEP, "nested"), (LONG, "too long")], ids=["deep", "long"]
)
def test_a_path_that_cannot_be_examined_blocks_no_other(stockade, nest, cause, running):
    project = Project(stockade, {"a": "old\n", "z": "old\n"})
    project.sh("echo jail | tee a z; mkdir bad; echo good >bad/good").ok()
    project.python(nest, "--cwd", "bad").ok()
    patch = project("diff").ok()
    assert (cause in patch, patch.count("+jail\n")) == (True, 2)
    report = project.carry("apply", status=1)
    assert report["applied"] == ["a", "bad/good", "z"]
    assert [cause in failure["error"] for failure in report["failed"]] == [True]
    assert os.listdir(project.dir / "bad") == ["good"]
    project("stop").ok()
    project.write("a", "host\n")
    project.sh("echo again >>a").ok()
    if not running:
        project("stop").ok()
    project.carry("discard", "bad")
    assert project.carry("apply")["applied"] == ["a"]
    assert project.sh("ls bad; cat a").ok() == "good\nhost\nagain\n"


def test_deleting_a_deep_folder_of_the_hosts_blocks_no_other(stockade):
    stockade.program(*python(NEST.format(300, "d", "d")), cwd=stockade.folder("project")).ok()
    project = Project(stockade, {})
    project.sh("rm -r d; touch z").ok()
    assert project.carry("apply", status=1)["applied"] == ["z"]
    project("stop").ok()
    project.carry("discard", "d")
    assert (project.changes(), project.sh("find d -name f | wc -l").ok()) == ({}, "1\n")


@pytest.mark.only("ordinary")
def test_a_folder_that_the_host_has_closed_blocks_no_other(stockade):
    if os.geteuid() != 0:
        pytest.skip("only root can give a folder to another user")
    project = Project(stockade, {"d/f": "old\n"})
    project.sh("echo jail | tee d/f z").ok()
    project.write("d/f", "host\n")
    os.chown(project.dir / "d", 0, 0)
    (project.dir / "d").chmod(0o700)
    report = project.carry("apply", status=1)
    assert (report["applied"], report["failed"]) == (
        ["z"],
        [{"path": "d", "error": "Permission denied"}],
    )
    project("stop").ok()
    project.sh("true").ok()
    stockade.own(project.dir / "d").chmod(0o755)
    assert project.carry("apply", status=1)["conflicts"] == ["d/f"]


@pytest.mark.parametrize("running", [True, False])
def test_what_the_jail_closed_is_applied_or_discarded(stockade, running):
    project = Project(stockade, {"d/f": "old\n", "e/f": "old\n"})
    project.sh("echo jail | tee d/f e/f; chmod 0 d e/f e").ok()
    if not running:
        project("stop").ok()
    assert project.carry("apply", "d/f")["applied"] == ["d/f"]
    project.carry("discard", "e")
    assert project.sh("cat e/f").ok() == "old\n"


@pytest.mark.parametrize("differs", [False, True])
def test_holes_cost_nothing(stockade, differs):
    """Reading these files' holes would take hours."""
    project = Project(stockade, {})
    project.sh("truncate -s 8T disk; echo data >>disk").ok()
    project.carry("apply")
    if differs:
        project.sh("echo x | dd of=disk bs=1M seek=4M conv=notrunc status=none").ok()
    for _ in range(2):
        assert list(project.changes()) == ["disk"] * differs
        project("stop").ok()
        project.sh("true").ok()


@pytest.fixture
def cramped(stockade):
    """A staged jail whose state folder is a small disk. Its `options` lead there."""
    disk = stockade.folder("disk")
    stockade.file("project/log", "old\n")
    setup = f"mount -t tmpfs -o size=8M,mode=700 none {disk}"
    holder = stockade.spawn_program("sh", "-c", "echo; read line", via=stockade.host(setup))
    holder.read_line()
    jail = Jail(stockade)
    via = ["nsenter", f"--target={holder.pid}", "--mount", "--wd"]
    jail.options = {"via": via, "env": {"STOCKADE_HOME": str(disk)}}
    jail.dir = Path(stockade.dir / "project")
    started = jail("start", "--stage", jail.dir, **jail.options)
    if "extended attributes" in started.stderr:
        pytest.skip("this kernel's tmpfs cannot hold a layer")
    started.ok()
    return jail


@pytest.mark.only("root")
@pytest.mark.parametrize(
    ("big", "running"), [("new", True), ("new", False), ("log", False), ("applied", False)]
)
def test_a_file_that_fills_the_disk_can_be_discarded(cramped, big, running):
    jail, options = cramped, cramped.options
    jail.sh("echo old >applied", **options).ok()
    jail("apply", **options).ok()
    assert "No space" in jail.sh(f"echo work >work; cat /dev/zero >>{big}", **options).stderr
    if not running:
        jail("stop", **options).ok()
    assert big in jail("diff", "--stat", **options).ok()
    assert big in jail("discard", big, **options).ok()
    assert jail("apply", **options).ok() == "applied added    work\n"
    assert jail.sh("cat *", **options).ok() == "old\nold\nwork\n"


@pytest.mark.only("root")
def test_work_can_be_applied_from_a_full_disk(cramped):
    jail, options = cramped, cramped.options
    jail.sh("echo work >work; ! cat /dev/zero >big 2>/dev/null", **options).ok()
    jail("stop", **options).ok()
    assert jail("apply", "work", **options).ok() == "applied added    work\n"
    jail("discard", **options).ok()
    assert jail.sh("ls", **options).ok() == "log\nwork\n"
