"""A staged git repository: its changes arrive whole, and nothing of the host's is lost."""

import os
import shutil
import signal
from contextlib import suppress

import pytest
from harness import REPOSITORY, WORKSPACE, descendants, is_alive, mount, wait_until
from named import Jail
from staged import Project, killed_at, snapshot

IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "A"), ("EMAIL", "a@example.com"))
}
JAILS_IDENTITY = "".join(f'env {{ key: "{k}" value: "{v}" }}' for k, v in IDENTITY.items())
FIRST = "echo a >a; echo b >b; git add .; git commit -qm first"
AGENT = "echo agent >a; git commit -qam agent"
HOST = "echo host >b; git commit -qam host"
ordinary = pytest.mark.only("ordinary")


class Repository(Project):
    """A staged repository. `setup` runs in it before the jail starts."""

    def __init__(self, stockade, setup=":", *args, init=""):
        self.stockade, self.dir = stockade, stockade.folder("project")
        stockade.env |= IDENTITY
        self.host(f"git init -q -b main {init}; {FIRST}; {setup}")
        super().__init__(stockade, {}, "--set", JAILS_IDENTITY, *args)

    def host(self, script):
        outcome = self.stockade.program("sh", "-ec", script, cwd=self.dir)
        assert outcome.status == 0, outcome.stdout + outcome.stderr
        return outcome.stdout

    def jail(self, script):
        outcome = self.sh(script)
        assert outcome.status == 0, outcome.stdout + outcome.stderr
        return outcome.stdout

    def subjects(self, ref="HEAD"):
        return self.host(f"git log --format=%s {ref} --").split()

    def status(self):
        return self.host("git status --porcelain").splitlines()

    def refs(self):
        return self.host("git for-each-ref --format='%(refname:short)'").split()

    def apply(self, *args, status=0):
        report = self.carry("apply", *args, status=status)
        self.check()
        return report

    def check(self):
        self.host("git fsck --no-dangling --strict")
        left = [p for p in snapshot(self.dir / ".git") if p.endswith((".lock", ".keep", "drafts"))]
        assert left == []
        owners = {os.lstat(self.dir / path).st_uid for path in snapshot(self.dir)}
        assert owners == {self.stockade.user.uid}


@pytest.mark.parametrize("init", ["", "--object-format=sha256"])
def test_commits_arrive_with_an_index_that_fits(stockade, init):
    repository = Repository(stockade, init=init)
    for number in "12":
        repository.jail(f"echo {number} >a; echo n >n{number}; git add .; git commit -qm {number}")
        repository.host("touch b; git status")
        assert repository.apply()["applied"] == ["a", f"n{number}", ".git"]
        assert (repository.subjects()[0], repository.status()) == (number, [])
        assert repository.changes() == {}
    assert repository.host("git log -1 --format=%s 'main@{1}'") == "1\n"
    repository("stop").ok()
    repository.host(HOST)
    assert repository.jail("git status --porcelain; git log -1 --format=%s") == "host\n"


@ordinary
@pytest.mark.parametrize(
    "setup",
    [
        "git gc -q",
        "git update-index --index-version 4",
        "git config core.splitIndex true; git update-index --split-index",
        "git checkout -q --detach",
        "git config core.logAllRefUpdates false; rm -r .git/logs",
    ],
)
def test_any_layout_of_the_hosts_takes_a_commit(stockade, setup):
    repository = Repository(stockade, setup)
    repository.jail(AGENT)
    repository.host("touch b; git status")
    repository.apply()
    assert (repository.subjects(), repository.status()) == (["agent", "first"], [])


@ordinary
def test_the_first_commit_of_an_empty_repository_arrives(stockade):
    repository = Repository(stockade, "rm -rf .git; git init -q -b main")
    repository.jail("git add .; git commit -qm agent")
    repository.apply()
    assert (repository.subjects(), repository.status()) == (["agent"], [])


@pytest.mark.parametrize("force", [(), ("--force",)])
def test_the_jails_gc_removes_nothing_of_the_hosts(stockade, force):
    repository = Repository(stockade, "git branch old; git tag -am old v1")
    repository.jail(f"{AGENT}; git gc -q --prune=now")
    repository.host(f"git checkout -qb mine; {HOST}; git checkout -q main; git tag v2 mine")
    objects = snapshot(repository.dir / ".git/objects")
    repository.apply(*force)
    assert objects.items() <= snapshot(repository.dir / ".git/objects").items()
    assert repository.refs() == ["main", "mine", "old", "v1", "v2"]
    assert (repository.subjects("mine")[0], repository.subjects()[0]) == ("host", "agent")


@ordinary
@pytest.mark.parametrize("script", ["touch a; git status", "git gc -q", "git fetch -q ."])
def test_housekeeping_is_no_change(stockade, script):
    repository = Repository(stockade)
    repository.jail(script)
    repository.host(HOST)
    before = snapshot(repository.dir)
    assert (repository("diff").ok(), repository("apply").ok()) == ("", "")
    assert snapshot(repository.dir) == before


@ordinary
def test_an_index_that_the_jail_only_refreshed_does_not_outlive_a_stop(stockade):
    repository = Repository(stockade)
    repository.jail("git update-index --force-write-index")
    repository("stop").ok()
    repository.host("echo n >n; git add n; git commit -qm host")
    assert repository.jail("git status --porcelain") == ""


@ordinary
def test_the_hosts_gc_is_no_conflict(stockade):
    repository = Repository(stockade)
    repository.jail("echo agent >a; git commit -qa --amend -m amended")
    repository.host("git gc -q")
    repository.apply()
    assert (repository.subjects(), repository.status()) == (["amended"], [])


@pytest.mark.parametrize("force", [False, True])
def test_a_branch_that_both_moved_is_kept_twice(stockade, force):
    repository = Repository(stockade)
    repository.jail(AGENT)
    repository.host(HOST)
    assert "the jail's is kept as stockade-box/main" in repository("diff").ok()
    outcome = repository("apply", *["--force"] * force)
    assert outcome.status == (not force)
    assert "branch main: the host's stays, and the jail's is kept as stockade-box/main" in (
        outcome.stdout
    )
    repository.check()
    assert repository.subjects() == ["host", "first"]
    assert repository.subjects("stockade-box/main") == ["agent", "first"]
    assert (repository.status(), repository.changes()) == ([" M a"], {})
    repository.jail("git commit -q --allow-empty -m more")
    report = repository.apply(status=1)
    assert report["conflicts"] == [".git/refs/heads/main"]
    assert [ref["kept_as"] for ref in report["repositories"][0]["refs"]] == [
        "refs/heads/stockade-box/main"
    ]
    repository.host("git stash -qu; git merge -q --no-edit stockade-box/main")
    assert {"more", "agent", "host"} < set(repository.subjects())


@ordinary
@pytest.mark.parametrize(
    ("in_jail", "on_host", "kept"),
    [
        ("git tag t", "git commit -q --allow-empty -m h; git tag t", "stockade-box/t"),
        ("git branch x/y", "git branch x", "stockade-box/x/y"),
        ("git branch -f old HEAD^", "git branch -D old", "stockade-box/old"),
        (AGENT, f"{HOST}; git branch stockade-box", "stockade-box-2/main"),
        (AGENT, "git reset -q --hard HEAD^", "stockade-box/main"),
        (f"git checkout -q --detach; {AGENT}", HOST, "stockade-box/detached"),
        (f"git checkout -q old; {AGENT}", "git worktree add -q ../other old", "stockade-box/old"),
    ],
)
def test_no_ref_of_the_hosts_is_overwritten(stockade, in_jail, on_host, kept):
    repository = Repository(stockade, "echo 2 >c; git add c; git commit -qm second; git branch old")
    repository.jail(in_jail)
    repository.host(on_host)
    show = "git for-each-ref; git rev-parse HEAD"
    before = set(repository.host(show).splitlines())
    repository.apply("--force")
    assert before < set(repository.host(show).splitlines())
    assert kept in repository.refs()
    assert repository.host("git diff --cached") == ""


@ordinary
def test_a_jail_that_went_on_from_the_hosts_commit_moves_the_branch(stockade):
    repository = Repository(stockade)
    repository.host(HOST)
    repository.jail(AGENT)
    repository.apply()
    assert (repository.subjects(), repository.status()) == (["agent", "host", "first"], [])


@ordinary
@pytest.mark.parametrize("host_commits", [False, True])
def test_the_host_follows_to_another_branch_unless_it_has_moved_on(stockade, host_commits):
    repository = Repository(stockade)
    repository.jail(f"git checkout -qb feature; {AGENT}")
    if host_commits:
        repository.host(HOST)
    repository.apply(status=int(host_commits))
    assert repository.subjects("feature") == ["agent", "first"]
    assert (repository.host("git branch --show-current"), repository.status()) == (
        ("main\n", [" M a"]) if host_commits else ("feature\n", [])
    )


@ordinary
@pytest.mark.parametrize("packed", [":", "git pack-refs --all"])
def test_a_deleted_branch_goes_unless_the_host_has_moved_it(stockade, packed):
    repository = Repository(stockade, f"git branch x; git branch y; git tag -am t t; {packed}")
    repository.jail("git branch -qD x y; git tag -d t")
    repository.host(f"git checkout -q y; {HOST}; git checkout -q main")
    assert repository.apply(status=1)["conflicts"] == [".git/refs/heads/y"]
    assert repository.refs() == ["main", "y"]


@ordinary
def test_a_commit_does_not_arrive_without_its_files(stockade):
    repository = Repository(stockade)
    repository.jail(f"echo other >c; {AGENT}")
    assert "a, which is not applied" in repository("apply", ".git").stdout
    repository.write("a", "host\n")
    assert "its commits change a, which is in conflict" in repository("diff").ok()
    report = repository.apply(status=1)
    assert (report["applied"], report["conflicts"]) == (["c"], ["a", ".git"])
    assert repository.subjects() == ["first"]
    repository.apply("--force")
    assert (repository.subjects(), repository.status()) == (["agent", "first"], ["?? c"])


@ordinary
def test_what_each_side_staged_stays_staged(stockade):
    repository = Repository(stockade, "echo early >a; git add a")
    repository.jail(f"{AGENT}; echo j >j; git add j; echo i >intended; git add -N intended")
    repository.host("echo h >h; git add h; git rm -q b")
    repository.apply()
    assert repository.status() == ["D  b", "A  h", "A  j", "?? intended"]


@ordinary
def test_a_path_that_both_staged_is_a_conflict(stockade):
    repository = Repository(stockade)
    repository.jail("echo jail >a; git add a; echo a >a")
    repository.host("echo host >a; git add a; echo a >a")
    assert "both sides staged a" in repository("apply").stdout
    assert repository.host("git show :a") == "host\n"
    repository.apply("--force")
    assert repository.host("git show :a") == "jail\n"


@ordinary
def test_both_sides_stashes_are_kept(stockade):
    stash = "echo {0} >{1}; git stash -qm {0}"
    repository = Repository(stockade, f"{stash.format('kept', 'b')}; {stash.format('old', 'b')}")
    repository.jail(f"git stash drop -q; {stash.format('one', 'a')}; {stash.format('two', 'a')}")
    repository.host(stash.format("hosts", "b"))
    repository.apply()
    listed = repository.host("git stash list --format=%s").splitlines()
    assert [line.split()[-1] for line in listed] == ["two", "one", "hosts", "kept"]
    assert repository.host("git show 'stash@{1}:a'") == "one\n"
    repository("stop").ok()
    repository.jail("git stash clear")
    repository.apply()
    assert (repository.host("git stash list"), repository.refs()) == ("", ["main"])


DIVERGE = "git checkout -qb x; echo x >a; git commit -qam x; git checkout -q main"
DIVERGE += "; echo m >a; git commit -qam m"


@ordinary
@pytest.mark.parametrize("verb", ["merge", "rebase"])
def test_the_jail_can_finish_what_the_host_began(stockade, verb):
    repository = Repository(stockade, f"{DIVERGE}; ! git {verb} x")
    repository.jail(f"echo both >a; git add a; GIT_EDITOR=: git {verb} --continue")
    repository.host("git status")
    repository.apply()
    assert (
        repository.host("git status") == "On branch main\nnothing to commit, working tree clean\n"
    )
    assert {"x", "m"} < set(repository.subjects())


@ordinary
def test_the_host_can_finish_what_the_jail_began(stockade):
    repository = Repository(stockade, DIVERGE)
    repository.jail("! git merge x")
    repository.apply()
    assert repository.status() == ["UU a"]
    repository.host("git commit -qam merged")
    assert {"x", "m"} < set(repository.subjects())


@ordinary
def test_a_submodules_commits_arrive(stockade):
    setup = f"git init -q ../lib; (cd ../lib; {FIRST}); git -c protocol.file.allow=always"
    repository = Repository(stockade, f"{setup} submodule -q add ../lib; git commit -qm lib")
    repository.jail(f"(cd lib; {AGENT}); git commit -qam bump")
    repository.host("cd lib; touch b; git status")
    assert repository.changes().keys() == {".git", ".git/modules/lib", "lib/a"}
    repository.apply()
    assert repository.status() == []
    assert repository.host("cd lib; git fsck; git log -1 --format=%s") == "agent\n"


@ordinary
def test_a_linked_worktree_commits_to_a_staged_repository(stockade):
    repository = Repository(stockade, "git worktree add -q ../tree -b work")
    repository("rm").ok()
    git = repository.dir / ".git"
    jail = Jail(stockade).start("-w", "tree", "--set", JAILS_IDENTITY, *mount(git, git, "STAGED"))
    jail.sh(AGENT).ok()
    repository.host(HOST)
    assert "branch work:" in jail("apply").ok()
    repository.check()
    assert repository.host("cd ../tree; git status -s; git log -1 --format=%s") == "agent\n"
    assert (repository.subjects()[0], repository.status()) == ("host", [])


@ordinary
def test_the_jails_prune_keeps_the_hosts_worktrees(stockade):
    repository = Repository(stockade, "git worktree add -q ../tree -b work")
    repository.jail(f"git worktree prune; git worktree add -q own; cd own; {AGENT}")
    repository.apply()
    assert repository.host("git -C ../tree status --porcelain") == ""
    assert repository.subjects("own") == ["agent", "first"]


@ordinary
def test_a_shallow_clone_can_be_deepened(stockade):
    origin = stockade.dir / "origin"
    setup = f"{HOST}; git clone -q --bare . {origin}; rm -rf .git *"
    setup += f"; git clone -q --depth 1 file://{origin} ."
    repository = Repository(stockade, setup, "--ro", origin)
    repository.jail(AGENT)
    repository.apply()
    assert repository.subjects() == ["agent", "host"]
    repository.jail("git fetch -q --unshallow")
    repository.apply()
    assert repository.subjects() == ["agent", "host", "first"]


@ordinary
def test_a_repository_that_borrows_its_objects_takes_a_commit(stockade):
    origin = stockade.dir / "origin"
    setup = f"git clone -q --bare . {origin}; rm -rf .git *; git clone -q --shared {origin} ."
    repository = Repository(stockade, setup, "--ro", origin)
    repository.jail(AGENT)
    repository.apply()
    assert (repository.subjects(), repository.status()) == (["agent", "first"], [])


def test_a_new_repository_arrives_and_then_merges(stockade):
    repository = Repository(stockade)
    repository.jail(f"git init -q -b main --template= new; cd new; {FIRST}")
    assert repository.changes().keys() == {"new/.git", "new/.git/config", "new/a", "new/b"}
    assert " first (A <a@example.com>)\n" in repository("diff").ok()
    repository.apply()
    repository.host("cd new; git branch mine; touch b; git status")
    repository.jail(f"cd new; {AGENT}")
    repository.apply()
    look = "cd new; git fsck; git status -s; git branch --format='%(refname:short) %(subject)'"
    assert repository.host(look) == "main agent\nmine first\n"


@ordinary
@pytest.mark.parametrize("on_host", [":", "git branch mine", HOST])
def test_a_repository_is_deleted_only_if_the_host_has_gained_nothing(stockade, on_host):
    repository = Repository(stockade)
    repository.jail("rm -rf .git")
    repository("apply", "a").ok()  # after which the scan passes over what the host adds there
    repository.host(f"{on_host}; touch a; git status")
    if on_host == ":":
        assert repository.carry("apply")["applied"] == [".git"]
        assert sorted(os.listdir(repository.dir)) == ["a", "b"]
        return
    before = snapshot(repository.dir)
    assert repository.apply(status=1)["conflicts"] == [".git"]
    assert repository.apply("--force")["kept"] == [".git"]
    assert (snapshot(repository.dir), repository.changes()) == (before, {})


@ordinary
@pytest.mark.parametrize("host_writes", [False, True])
def test_a_reftable_repository_is_copied_whole_or_not_at_all(stockade, host_writes):
    """Only the layout matters, which older versions of git cannot make."""
    names = ["HEAD", "refs/heads", "objects/ab/old", "reftable/tables.list", "reftable/1.ref"]
    project = Project(stockade, {f".git/{name}": "old\n" for name in names})
    script = "echo new | tee objects/ab/new reftable/2.ref reftable/tables.list"
    project.sh(f"cd .git; {script}; rm objects/ab/old reftable/1.ref").ok()
    if host_writes:
        project.write(".git/reftable/tables.list", "host\n")
    before = snapshot(project.dir).keys()
    project.carry("apply", "--force", status=int(host_writes))
    changed = {".git/objects/ab/new", ".git/reftable/1.ref", ".git/reftable/2.ref"}
    assert before ^ snapshot(project.dir).keys() == (set() if host_writes else changed)


LOOSE = "$(git rev-parse {} | sed 's|..|.git/objects/&/|')"


@ordinary
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (f"rm -f {LOOSE.format('HEAD:a')}", "objects are damaged or incomplete"),
        (f"cp -f {LOOSE.format('HEAD:b')} {LOOSE.format('HEAD:a')}", "damaged or incomplete"),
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


def coding_agent(stockade):
    return "-c", stockade.file("c.txtpb", (REPOSITORY / "configs/coding-agent.txtpb").read_text())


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
