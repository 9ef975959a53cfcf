"""Staged mounts where the host, the jail or a rule does something unusual."""

import os
import stat

import pytest
from harness import WORKSPACE, mount
from named import Jail
from staged import Project, snapshot


@pytest.mark.parametrize(
    ("before", "place", "after"),
    [
        ("rm -r d", "d/moved", ":"),
        ("rm -r d", "d", ":"),
        ("mkdir n; echo jail >n/f", "n", ":"),
        ("mkdir n", "n", "echo jail >n/f"),
        ("cat d/f", "d", "echo jail >d/f"),
        ("echo jail >d/g", "d", "echo jail >d/f"),
    ],
)
def test_old_files_in_a_folder_that_the_host_moves_in_are_kept(stockade, before, place, after):
    precious = stockade.file("elsewhere/f", "precious\n").parent
    project = Project(stockade, {"d/f": "old\n"})
    project.sh(before).ok()
    if (project.dir / place).exists():
        (project.dir / place).rename(stockade.dir / "aside")
    precious.rename(project.dir / place)
    project.sh(after).ok()
    for _ in range(2):
        assert f"{place}/f" in project.carry("apply", status=1)["conflicts"]
        assert (project.dir / place / "f").read_text() == "precious\n"


def test_a_folder_that_was_swapped_before_the_start_is_no_conflict(stockade):
    other = stockade.file("elsewhere/f", "other\n").parent
    project = Project(stockade, {"d/f": "old\n"})
    project.sh("echo jail >d/g").ok()
    project("stop").ok()
    (project.dir / "d").rename(stockade.dir / "aside")
    other.rename(project.dir / "d")
    project.sh("echo jail >>d/f").ok()
    assert project.carry("apply")["applied"] == ["d/f", "d/g"]


def test_the_hosts_chmod_of_a_folder_stays(stockade):
    project = Project(stockade, {"d/f": "old\n"})
    project.sh("echo jail >d/f").ok()
    (project.dir / "d").chmod(0o700)
    for name in "gh":
        project.carry("apply")
        project.sh(f"touch d/{name}").ok()
    assert stat.S_IMODE((project.dir / "d").stat().st_mode) == 0o700


def test_a_folder_that_the_start_creates_is_tracked_from_the_start(stockade):
    jail = Jail(stockade).start("--stage", "new", "--set", "workspace { create: true }")
    stockade.file("new/f", "host\n")
    jail.sh("echo jail >>f").ok()
    (stockade.dir / "new/f").unlink()
    assert jail("apply", "--json").json()["conflicts"] == ["f"]


@pytest.mark.only("ordinary")
def test_a_replaced_file_keeps_its_group(stockade):
    groups = [4242] if os.geteuid() == 0 else os.getgroups()
    group = next((gid for gid in groups if gid != stockade.user.gid), stockade.user.gid)
    os.chown(stockade.file("project/f", "old\n"), -1, group)
    project = Project(stockade, {})
    project.sh("rm -f f; echo new >f").ok()
    member = {"extra_groups": groups} if os.geteuid() == 0 else {}
    assert project("apply", **member).ok() == "applied modified f\n"
    assert (project.dir / "f").stat().st_gid == group


def test_discard_removes_a_folder_with_what_was_applied_from_it(stockade):
    project = Project(stockade, {"d/a": "old\n"})
    project.sh("echo jail >d/a; echo jail >d/b").ok()
    project.carry("apply", "d/a")
    project("stop").ok()
    project.sh("rm -r d; mkdir d; echo jail >d/a; echo jail >d/b").ok()
    project.carry("apply", "d/a")
    project("stop").ok()
    stockade.program("rm", "-r", project.dir / "d").ok()
    project.carry("discard", "d")
    assert project.sh("ls").ok() == ""


def test_a_folder_that_the_host_makes_of_an_applied_file_is_no_change(stockade):
    project = Project(stockade, {})
    project.sh("echo jail >x").ok()
    project.carry("apply")
    (project.dir / "x").unlink()
    project.write("x/f", "host\n")
    assert project.changes() == {}


def test_the_drafts_name_hides_nothing(stockade):
    project = Project(stockade, {})
    project.sh("mkdir d; echo x >d/.stockade-draft; echo y >d/f").ok()
    assert project.changes().keys() == {"d/.stockade-draft", "d/f"}
    assert project.carry("apply")["skipped"] == ["d/.stockade-draft"]
    assert project.carry("discard")["discarded"] == ["d/.stockade-draft"]


@pytest.mark.toolchain
def test_no_name_or_type_makes_git_refuse_the_patch(stockade):
    project = Project(stockade, {"file": "old\n"})
    stockade.program("mkfifo", project.dir / "pipe").ok()
    project.sh(
        r"""for name in GIT~1 '.git .' '.git:x' 'a\.git' .gitignore; do echo x >"$name"; done
        ln -s x .gitmodules; rm pipe file; echo x >pipe; mkfifo file"""
    ).ok()
    stockade.program("git", "apply", input=project("diff").ok(), cwd=project.dir).ok()
    assert sorted(os.listdir(project.dir)) == [".gitignore", "file", "pipe"]


def test_the_patch_shows_every_unusual_mode(stockade):
    project = Project(stockade, {".git/config": ""})
    project.sh("mkdir -m 777 d; touch d/f d/plain; chmod 666 d/f .git/config").ok()
    assert [line for line in project("diff").ok().splitlines() if " mode 0" in line] == [
        "# .git/config: mode 0644 becomes 0666",
        "# d: new with mode 0777",
        "# d/f: new with mode 0666",
    ]


def test_discard_names_the_rule_that_is_in_its_way(stockade):
    rule = 'permission { effect: DENY operation: WRITE path: "**/.env" }'
    project = Project(stockade, {}, "--set", rule)
    project.sh("echo jail >.env").ok()
    project.write(".env", "host\n")
    project("stop").ok()
    project.sh("true").ok()
    [failure] = project.carry("discard", status=1)["failed"]
    assert "permission rule" in failure["error"]
    project("stop").ok()
    assert project.carry("discard")["discarded"] == [".env"]
    assert project.sh("cat .env").ok() == "host\n"


@pytest.mark.parametrize("decoy", ["ln -s /data a", "mkdir -p a/lib"])
def test_discard_writes_nowhere_else_when_the_jail_moves_the_mount(stockade, decoy):
    data, lib = stockade.folder("data/lib").parent, stockade.file("lib/f", "host\n").parent
    mounts = (*mount(data, "/data", "READ_WRITE"), *mount(lib, f"{WORKSPACE}/a/lib", "STAGED"))
    jail = Jail(stockade).start(*mounts)
    jail.sh(f"echo jail >a/lib/f; mv a b; {decoy}").ok()
    jail("discard").fails("moved", "stop")
    assert list(snapshot(data)) == ["lib"]


def test_a_name_cannot_steer_the_terminal_through_a_report(stockade):
    project = Project(stockade, {})
    project.sh(r"""touch "$(printf 'a\302\2332Kb\342\200\256c')" """).ok()
    stockade.file("project/a\x9b2Kb\u202ec", "the host's\n")
    report = project("apply")
    assert report.status == 1
    assert r"a\xc2\x9b2Kb\xe2\x80\xaec" in report.stdout
    assert (report.stdout + report.stderr).isascii()
