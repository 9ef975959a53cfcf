"""Faults that the models in tests/soak found, each reduced to a fixed order of steps."""

import os
import signal

import pytest
from harness import descendants, wait_until
from named import Jail
from staged import Project, killed_at, stopped_at

GIT = "git -c user.name=Tester -c user.email=tester@localhost"


def on_host(project, script):
    return project.stockade.program("sh", "-ec", script, cwd=project.dir).ok()


@pytest.mark.parametrize("in_jail", ["echo jail >>d/a", "rm d/a", "rm -r d"])
@pytest.mark.parametrize("replace", ["cp b new; mv new d/a", "mv b d/a", "ln -f b d/a"])
def test_a_file_that_the_host_replaced_unseen_is_a_conflict(stockade, replace, in_jail):
    project = Project(stockade, {"d/a": "old\n", "d/c": "", "b": "host\n"})
    project.sh("cat d/a; echo jail >d/c").ok()
    on_host(project, replace)
    project.sh("true").ok()
    project.sh(in_jail).ok()
    assert "d/a" in project.carry("apply", status=1)["conflicts"]
    assert (project.dir / "d/a").read_text() == "host\n"


def test_deleting_a_folder_that_both_made_spares_the_hosts_files(stockade):
    project = Project(stockade, {})
    project.sh("mkdir d; echo jail >d/a").ok()
    project.write("d/b", "host\n")
    project.carry("apply")
    project.sh("rm -r d").ok()
    project("apply")
    assert (project.dir / "d/b").read_text() == "host\n"


def test_replacing_one_hard_link_puts_no_other_in_conflict(stockade):
    project = Project(stockade, {"a": "old\n"})
    project("stop").ok()
    on_host(project, "ln a b; ln a c")
    for name in "abc":
        project.sh(f"echo jail >>{name}").ok()
        assert project.carry("apply")["applied"] == [name]


def test_what_a_killed_discard_brought_back_is_not_the_jails_change(stockade):
    project = Project(stockade, {"a": "old\n", "b": "old\n"})
    project.sh("echo jail >a; echo jail >b").ok()
    assert project("discard", **killed_at("sendfile", 2)).status == -signal.SIGKILL
    project.write("a", "host\n")
    assert project.carry("apply", "--force")["applied"] == ["b"]
    assert (project.dir / "a").read_text() == "host\n"


@pytest.mark.parametrize("by", ["same jail", "idle jail", "jail with a tag"])
@pytest.mark.parametrize(("call", "subject"), [("linkat", "first"), ("renameat", "jail")])
def test_any_apply_clears_up_after_a_killed_write_of_refs(stockade, call, subject, by):
    project = Project(stockade, {"a": "old\n"})
    on_host(project, f"git init -qb main; git add a; {GIT} commit -qm first")
    project("stop").ok()
    project.sh(f"echo jail >a; {GIT} commit -qam jail").ok()
    other = Jail(stockade, "other").start("--stage", project.dir)
    other.sh("git tag mark" if by == "jail with a tag" else "true").ok()

    # Once the branch is locked, or has moved, kill apply and its helper that writes the refs.
    log, heads = stockade.file("strace.log"), project.dir / ".git/refs/heads"
    via = ["strace", f"-o{log}", "-f", "-bexecve", f"-P{heads}", f"-einject={call}:signal=STOP"]
    tracer = stockade.spawn("apply", project.name, via=via, env={"LSAN_OPTIONS": "detect_leaks=0"})
    wait_until(lambda: "stopped by SIGSTOP" in log.read_text())
    for pid in descendants(tracer.pid):
        os.kill(pid, signal.SIGKILL)
    tracer.finish()
    assert (project.dir / ".git/index.lock").exists()

    assert (project if by == "same jail" else other)("apply").status == 0
    assert list(project.dir.glob(".git/**/*.lock")) == []
    assert on_host(project, "git diff --cached --name-only") == ""
    assert on_host(project, "git log -1 --format=%s").strip() == (
        "jail" if by == "same jail" else subject
    )


@pytest.mark.parametrize("in_jail", ["touch d/x; rm d/x", "rm d/a", "echo jail >d/a"])
def test_force_leaves_a_file_in_the_place_of_a_folder_without_changes(stockade, in_jail):
    project = Project(stockade, {"d/a": "old\n"})
    project.sh(in_jail).ok()
    if "echo" in in_jail:
        project.carry("discard")
    on_host(project, "rm -r d; echo host >d; chmod 755 d")
    assert project.carry("apply", "--force")["applied"] == []
    project.sh("echo jail >d/b").ok()
    assert "d/b" in project.carry("apply", status=1)["conflicts"]
    assert (project.dir / "d").read_text() == "host\n"


def test_a_draft_from_another_jail_keeps_no_folder_from_being_deleted(stockade):
    project = Project(stockade, {"d/a": "old\n", "d/.stockade-draft": "half"})
    project.sh("rm -r d").ok()
    project.carry("apply")
    assert not (project.dir / "d").exists()


def test_the_draft_of_a_killed_discard_goes_at_the_next_start(stockade):
    project = Project(stockade, {"a": "old\n"})
    project.sh("echo jail >a").ok()
    assert project("discard", **killed_at("sendfile", 1)).status == -signal.SIGKILL
    project("stop").ok()
    assert project.sh("ls -A").ok() == "a\n"


@pytest.mark.parametrize("then", [":", "git branch -f topic main"])
def test_a_commit_arrives_after_both_sides_have_packed_its_branch(stockade, then):
    project = Project(stockade, {"a": "old\n"})
    commit = f"{GIT} commit -q --allow-empty -m"
    on_host(project, f"git init -qb main; {commit} first; git branch topic; {commit} second")
    project("stop").ok()
    project.sh("true").ok()
    on_host(project, "git pack-refs --all")
    tip = project.sh(f"git switch -q topic; {commit} jail; git pack-refs --all; git rev-parse @")
    on_host(project, then)
    project("apply")
    assert "topic" in on_host(project, f"git branch --contains {tip.ok()}")


@pytest.mark.parametrize("when", range(1, 13))
def test_a_killed_discard_of_everything_drops_all_or_nothing(stockade, when):
    project = Project(stockade, {"a": "old\n", "b": "old\n"})
    project.sh("echo jail >a; echo jail >b").ok()
    project.carry("apply", "a")
    project("stop").ok()
    project("discard", **killed_at("unlinkat", when))
    seen = project.sh("cat b").ok()
    project.carry("apply")
    assert [(project.dir / name).read_text() for name in "ab"] == ["jail\n", seen]


def test_a_file_that_the_host_deletes_at_the_same_instant_is_no_failure(stockade):
    project = Project(stockade, {"a": "old\n"})
    project.sh("rm a").ok()
    via = ["strace", "-o/dev/null", "-einject=unlinkat:error=ENOENT:when=1"]
    outcome = project("apply", "--json", via=via, env={"LSAN_OPTIONS": "detect_leaks=0"})
    assert (outcome.status, outcome.json()["applied"]) == (0, ["a"])


def test_a_folder_that_the_host_removes_during_an_apply_is_a_conflict(stockade):
    project = Project(stockade, {"d/a": "old\n", "z": "old\n"})
    project.sh("echo jail >d/a; rm z").ok()
    process, go_on = stopped_at(stockade, "unlinkat", 1, "apply", project.name, "--json")
    on_host(project, "rm -r d")
    go_on()
    report = process.finish().json()
    assert (report["conflicts"], report["failed"]) == (["d/a"], [])


def test_a_new_file_does_not_displace_what_the_host_put_in_its_folders_place(stockade):
    project = Project(stockade, {"d/a": "old\n"})
    project.sh("echo jail >d/new; echo jail >z").ok()
    project.carry("apply", "z")
    on_host(project, "rm -r d; echo host >d")
    assert "d/new" in project.carry("apply", status=1)["conflicts"]
    assert (project.dir / "d").read_text() == "host\n"
    project.carry("apply", "--force")
    assert (project.dir / "d/new").read_text() == "jail\n"
