"""A staged git repository that the jail broke or hid something in, and applies that are killed."""

import os
import shutil
import signal
from contextlib import suppress

import pytest
from harness import WORKSPACE, descendants, is_alive, wait_until
from named import Jail
from staged import Project, killed_at, snapshot
from staged_repository import (
    AGENT,
    DIVERGE,
    FIRST,
    HOST,
    Repository,
    coding_agent,
    ordinary,
)

pytestmark = pytest.mark.slow

LOOSE = "$(git rev-parse {} | sed 's|..|.git/objects/&/|')"


@ordinary
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (f"rm -f {LOOSE.format('HEAD:a')}", "damaged or missing"),
        (f"cp -f {LOOSE.format('HEAD:b')} {LOOSE.format('HEAD:a')}", "damaged or missing"),
        ("git rev-parse HEAD:a >.git/refs/heads/blob", "no commit"),
        (": >.git/refs/heads/empty", "refs/heads/empty is damaged"),
        ("git pack-refs --all; truncate -s -9 .git/packed-refs", "cut short"),
        ("echo junk >.git/index", "cannot read the jail's index"),
        ("mkfifo .git/objects/pack/pack-x.idx", "no file or folder"),
        ("touch .git/index.lock", "holds index.lock"),
    ],
)
def test_a_repository_that_the_jail_broke_stays_out(stockade, damage, cause):
    repository = Repository(stockade)
    before = snapshot(repository.dir / ".git")
    repository.jail(f"{AGENT}; {damage}")
    report = repository.apply("--force", status=1)
    [failure] = report["failed"]
    assert (report["applied"], failure["path"]) == (["a"], ".git")
    assert cause in failure["error"]
    assert snapshot(repository.dir / ".git") == before
    assert repository.carry("discard")["discarded"] == [".git"]
    assert repository.jail("git fsck --no-dangling; git log --format=%s") == "first\n"


@ordinary
def test_a_lock_that_the_jails_git_left_can_be_discarded_alone(stockade):
    repository = Repository(stockade)
    repository.jail(f"{AGENT}; touch .git/index.lock")
    assert repository.carry("discard", ".git/index.lock")["discarded"] == [".git/index.lock"]
    repository.apply()
    assert repository.subjects() == ["agent", "first"]


@ordinary
def test_a_lock_of_the_hosts_git_is_respected(stockade):
    repository = Repository(stockade)
    repository.jail(AGENT)
    lock = repository.write(".git/index.lock", "the host's")
    assert "holds index.lock" in repository.carry("apply", status=1)["failed"][0]["error"]
    assert (repository.subjects(), lock.read_text()) == (["first"], "the host's")
    lock.unlink()
    repository.apply()
    assert (repository.subjects(), repository.status()) == (["agent", "first"], [])


def test_no_program_of_the_jails_runs_and_git_runs_only_in_a_jail(stockade):
    repository, marker = Repository(stockade), stockade.dir / "ran"
    keys = "core.fsmonitor diff.external core.pager log.showSignature gpg.program"
    repository.jail(f"{AGENT}; for key in {keys}; do git config $key 'touch {marker}'; done")
    decoy = stockade.file("bin/git", f"#!/bin/sh\ntouch {marker}\n", mode=0o755)
    env = {"PATH": f"{decoy.parent}:{stockade.env['PATH']}"}
    assert "fsmonitor" in repository("diff", env=env).ok()
    assert "branch main:" in repository("apply", "a", ".git/index", env=env).ok()
    assert not marker.exists()


@ordinary
def test_without_git_the_repository_waits(stockade):
    repository = Repository(stockade)
    repository.jail(AGENT)
    program = shutil.which("git", path=stockade.env["PATH"])
    via = stockade.host(f"mount --bind {stockade.file('nothing')} {program}")
    outcome = repository("apply", via=via)
    assert (outcome.status, repository.subjects()) == (1, ["first"])
    assert "git is not installed" in outcome.stdout


@ordinary
def test_diff_shows_commits_hooks_and_config(stockade):
    repository = Repository(stockade)
    repository.jail(
        f"""{AGENT}; git commit -q --allow-empty -m "$(printf 'two\\033[2K')"; git tag v1; git gc -q
        echo evil >.git/hooks/pre-commit; git config core.pager evil; echo odd >.git/unknown"""
    )
    report = repository("diff", "--json").json()
    shown = [".git", ".git/config", ".git/hooks/pre-commit", ".git/unknown", "a"]
    assert [change["path"] for change in report["changes"]] == shown
    [found] = report["repositories"]
    assert [(c["subject"], c["paths"]) for c in found["commits"]] == [
        ("two\033[2K", []),
        ("agent", ["a"]),
    ]
    assert [ref["name"] for ref in found["refs"]] == ["refs/heads/main", "refs/tags/v1"]
    patch = repository("diff").ok()
    assert f"#   commit {found['commits'][1]['id'][:12]} agent (A <a@example.com>)\n" in patch
    assert all(line in patch for line in ("# +evil\n", "# +\tpager = evil\n", "two\\x1b"))
    assert "objects" not in patch + repository("diff", "--stat").ok()
    stockade.program("git", "apply", input=patch, cwd=repository.dir).ok()
    assert repository.status() == [" M a"]


@ordinary
def test_a_folder_that_looks_like_a_repository_hides_nothing(stockade):
    project = Project(stockade, {"src/main.py": ""})
    project.sh("cd src; mkdir refs objects; echo 'ref: x' >HEAD; echo evil >objects/a.py").ok()
    assert "+evil\n" in project("diff").ok()


@ordinary
@pytest.mark.parametrize("script", [AGENT, f"{AGENT}; git pack-refs --all"])
def test_a_rule_on_a_branch_holds_the_repository_back(stockade, script):
    rule = 'permission { effect: DENY operation: WRITE path: ".git/refs/heads/main" }'
    repository = Repository(stockade, "git pack-refs --all", "--set", rule)
    repository.jail(script)
    assert repository.apply("--force")["held_back"] == [".git"]
    assert repository.subjects() == ["first"]


@ordinary
@pytest.mark.parametrize("running", [True, False])
def test_discard_drops_a_repository_whole(stockade, running):
    repository = Repository(stockade, "git branch old")
    repository.jail(f"{AGENT}; git gc -q --prune=now")
    if not running:
        repository("stop").ok()
    assert repository.carry("discard", f"{WORKSPACE}/.git/packed-refs")["discarded"] == [".git"]
    assert repository.changes() == {"a": "modified"}
    repository.jail("git fsck --no-dangling; git commit -qam again")
    repository.apply()
    assert (repository.subjects(), repository.refs()) == (["again", "first"], ["main", "old"])


@ordinary
def test_a_file_that_leads_git_to_the_jails_own_config_is_held_back(stockade):
    repository = Repository(stockade, ":", *coding_agent(stockade))
    repository.jail("git init -q --separate-git-dir own sub")
    assert "sub/.git" in repository.apply()["held_back"]


@ordinary
def test_two_coding_agents_land_their_commits(stockade):
    first = Repository(stockade)
    second = Jail(stockade, "second").start(*coding_agent(stockade), "--stage", first.dir)
    first.jail(AGENT)
    second.sh("echo second >b; git commit -qam second").ok()
    running = [stockade.spawn("apply", jail.name) for jail in (first, second)]
    assert sorted(process.finish().status for process in running) == [0, 1]
    first.check()
    assert set(first.subjects("--all")) == {"first", "agent", "second"}
    assert len(first.status()) == 1


@ordinary
@pytest.mark.parametrize("call", ["renameat", "renameat2", "linkat", "syncfs"])
def test_fsck_passes_wherever_apply_is_killed(stockade, call):
    repository = Repository(stockade, "git branch old")
    repository.jail(f"{AGENT}; git tag v1; git branch -qD old; git init -q new; cd new; {FIRST}")
    for when in range(1, 200):
        # With its children, and so with the process that moves the refs.
        outcome = repository("apply", **killed_at(call, when, "-f", "-bexecve"))
        repository.host("git fsck --no-dangling; [ ! -e new/.git/HEAD ] || git -C new fsck")
        fits = repository.host("git diff --cached") == ""
        assert fits or (repository.dir / ".git/index.lock").exists()
        if outcome.status == 0:
            break
    repository.check()
    assert when > 1
    assert (repository.subjects(), repository.refs()) == (["agent", "first"], ["main", "v1"])
    assert (repository.status(), repository.changes()) == (["?? new/"], {})


@ordinary
@pytest.mark.parametrize("meanwhile", ["kill", "commit"])
def test_refs_and_index_move_together(stockade, meanwhile):
    """Stops the process that moves the refs just before it takes its locks."""
    repository, log = Repository(stockade), stockade.file("trace")
    repository.jail(AGENT)
    strace = ["strace", "-f", "-bexecve", f"-o{log}", "-esetsid", "-einject=setsid:signal=STOP"]
    process = stockade.spawn("apply", "box", via=strace, env={"LSAN_OPTIONS": "detect_leaks=0"})
    wait_until(lambda: "stopped by SIGSTOP" in log.read_text())
    apply = descendants(process.pid)[0]
    if meanwhile == "kill":
        os.kill(apply, signal.SIGKILL)
    else:
        repository.host("echo host >b; git commit -qm host b")

    def resume():  # a second try stops in the same way
        for line in log.read_text().splitlines():
            if "stopped by SIGSTOP" in line and is_alive(pid := int(line.split()[0])):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)
        return process.poll() is not None

    wait_until(resume)
    process.finish()
    assert repository.host("git diff --cached") == ""
    assert repository.subjects()[0] == ("agent" if meanwhile == "kill" else "host")
    assert "agent" in repository.subjects("--all")
    repository.apply()


@ordinary
@pytest.mark.parametrize(
    ("setup", "script", "shown"),
    [
        (":", "echo x >s; git add s; rm s", "staged: s (blob "),
        ("echo x >a; git stash -qm mine", "git stash drop -q", "dropped stash"),
        (HOST, "git reset -q --hard HEAD^", "takes 1 of its commits off"),
        (
            DIVERGE,
            "git checkout -qb f; ! git merge x; echo x >evil; git add ."
            "; git commit -qm m; git checkout -q main",
            "#     evil\n",
        ),
        (":", "mkdir -p .git/branches; echo MARK >.git/branches/origin", "+MARK"),
        (":", "mkdir -p .git/lfs; echo MARK >.git/lfs/run.sh", "+MARK"),
        (":", "mkdir .git/sequencer; echo MARK >.git/sequencer/todo", "+MARK"),
        (":", "ln -s MARK .git/MERGE_MSG", "+MARK"),
        ("git gc -q", "rm .git/HEAD; echo MARK >.git/hooks/pre-commit", "+MARK"),
        (
            "git worktree add -q ../w",
            "cd .git/worktrees/w; mkdir -p modules/m/hooks; echo MARK >modules/m/hooks/h",
            "+MARK",
        ),
    ],
)
def test_diff_hides_nothing_that_apply_carries(stockade, setup, script, shown):
    repository = Repository(stockade, setup)
    repository.jail(script)
    assert shown in repository("diff").ok()


@ordinary
def test_a_new_repository_that_needs_its_denied_config_is_held_back(stockade):
    repository = Repository(stockade, ":", *coding_agent(stockade))
    repository.jail(f"git init -q --object-format=sha256 new; cd new; {FIRST}")
    assert "new/.git" in repository.apply()["held_back"]
    assert not (repository.dir / "new/.git/HEAD").exists()


@ordinary
def test_holes_in_gits_files_are_not_read(stockade):
    repository = Repository(stockade)
    repository.jail("truncate -s 400M .git/index")
    assert "cannot read the jail's index" in repository.apply(status=1)["failed"][0]["error"]
