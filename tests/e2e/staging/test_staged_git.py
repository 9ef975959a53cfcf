"""A staged git repository: its changes arrive whole, and nothing of the host's is lost."""

import os

import pytest
from harness import mount
from named import Jail
from staged import Project, snapshot
from staged_repository import (
    AGENT,
    DIVERGE,
    FIRST,
    HOST,
    JAILS_IDENTITY,
    SUBMODULE,
    Repository,
    ordinary,
)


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
        (f"git checkout -q --detach; {AGENT}", HOST, "stockade-box-detached"),
        (
            AGENT,
            "GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD^",
            "stockade-box/main",
        ),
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
    assert "change a; apply that path too" in repository("apply", ".git").stdout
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
    repository = Repository(stockade, f"{SUBMODULE} ../lib; git commit -qm lib")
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
