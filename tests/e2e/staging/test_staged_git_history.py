"""No way of using git on both sides silently undoes or drops the other side's work."""

import pytest
from staged_repository import AGENT, DIVERGE, FIRST, HOST, SUBMODULE, Repository, ordinary

NEW = "echo n >n; git add n; git commit -qm host"
OTHER = "echo j >j; git add j; git commit -qm agent"


@ordinary
@pytest.mark.parametrize(
    "before", ["echo s >s; git add s", "git update-index --force-write-index; git tag t"]
)
def test_the_jails_old_index_undoes_no_commit_of_the_hosts(stockade, before):
    repository = Repository(stockade)
    repository.jail(before)
    repository("stop").ok()
    repository.host(NEW)
    repository.jail(OTHER)
    repository.apply("--force")
    assert repository.host("git show HEAD:n; git diff --cached") == "n\n"
    assert "agent" in repository.subjects("--all")


@ordinary
@pytest.mark.parametrize("discards", [False, True])
def test_a_commit_that_undoes_what_the_jail_did_not_see_waits(stockade, discards):
    repository = Repository(stockade, HOST)
    repository.jail("git update-index --force-write-index; cat a")
    if discards:
        repository.jail("git reset -q --soft HEAD^")
    repository.host("echo host >draft; mv draft a; git commit -qam host")
    if discards:  # overlayfs then shows the host's new commit with the old file
        repository.carry("discard")
        repository.jail("git commit -qam agent")
    else:  # as when the kernel forgets its old look-up of the branch
        repository.jail(
            f"git update-ref HEAD {repository.host('git rev-parse HEAD').strip()}; {OTHER}"
        )
    assert "change a, but the jail's files do not" in repository("apply").stdout
    assert (repository.subjects()[0], repository.host("git show HEAD:a")) == ("host", "host\n")


@ordinary
@pytest.mark.parametrize("path", ["a", "j"])
def test_a_discarded_change_does_not_arrive_unasked_in_a_commit(stockade, path):
    repository = Repository(stockade)
    repository.jail(f"echo bad >a; git add a; {OTHER}")
    repository.carry("discard", path)
    assert repository.apply(status=1)["conflicts"] == [".git"]
    repository.apply("--force")
    assert repository.subjects()[0] == "agent"


@ordinary
@pytest.mark.parametrize(
    ("setup", "script", "status"),
    [
        ("echo dirty >a; echo new >c", "git add .", []),
        (":", "git rm -q --cached a", ["?? a"]),
        ("git config core.fileMode false", "git update-index --chmod=+x a", []),
    ],
)
def test_a_commit_needs_no_change_to_a_file(stockade, setup, script, status):
    repository = Repository(stockade, setup)
    repository.jail(f"{script}; git commit -qm agent")
    repository.apply()
    assert (repository.subjects()[0], repository.status()) == ("agent", status)


@ordinary
@pytest.mark.parametrize("verb", ["merge", "rebase"])
def test_the_users_changes_survive_in_the_jails_autostash(stockade, verb):
    repository = Repository(stockade, f"{DIVERGE}; echo precious >b")
    repository.jail(f"! git {verb} --autostash x")
    repository.apply()
    repository("rm").ok()
    assert repository.host(f"git {verb} --abort >&2; cat b") == "precious\n"


@ordinary
def test_a_merge_arrives_with_the_commit_that_only_it_names(stockade):
    repository = Repository(stockade)
    repository.jail(f"{DIVERGE}; ! git merge x; git branch -qD x")
    repository.apply()
    repository.host("git commit -qam merged")
    assert "x" in repository.subjects()


@ordinary
@pytest.mark.parametrize("force", [(), ("--force",)])
def test_an_unfinished_merge_waits_if_the_host_has_moved_on(stockade, force):
    repository = Repository(stockade, DIVERGE)
    repository.jail("! git merge x")
    repository.host(HOST)
    assert "in the middle of a merge" in repository("apply", *force).stdout
    repository("stop").ok()
    repository.jail("git commit -qam merged")
    repository.apply("--force")
    assert {"merged", "host"} < set(repository.subjects("--all"))


@ordinary
def test_what_only_the_jails_index_has_is_named_and_kept(stockade):
    repository = Repository(stockade)
    repository.jail(f"{AGENT}; echo precious >s; git add s; rm s")
    repository.host(HOST)
    remarks = repository.apply(status=1)["repositories"][0]["remarks"]
    assert "uncommitted changes" in remarks[0]
    assert remarks[1].startswith("staged in the jail only: s (blob ")
    assert repository.host(f"git show {remarks[1].split()[-1][:-1]}") == "precious\n"


@ordinary
@pytest.mark.parametrize(
    ("script", "sees_host"), [(":", True), (f"{AGENT}; git reset -q --hard HEAD^", False)]
)
def test_a_restart_drops_the_jails_gc_but_not_its_reflog(stockade, script, sees_host):
    repository = Repository(stockade, "git branch old")
    repository.jail(f"{script}; git gc -q")
    repository("stop").ok()
    repository.host(HOST)
    seen = repository.jail("git log -g --format=%s").split()
    assert ("host" in seen, "agent" in seen) == (sees_host, not sees_host)
    repository.apply()
    assert repository.refs() == ["main", "old"]


@ordinary
def test_a_branch_can_be_deleted_across_the_hosts_gc(stockade):
    repository = Repository(stockade, "git branch old")
    repository.jail("git branch -qD old")
    repository.host("git gc -q")
    repository.apply()
    assert repository.refs() == ["main"]


@ordinary
def test_a_branch_can_take_the_place_of_a_folder_of_branches(stockade):
    repository = Repository(stockade, "git branch x/y/z; git branch p/q/r; git checkout -qb foo")
    repository.jail("git branch -m foo/bar; git branch -m p/q/r p; git branch -qD x/y/z")
    repository.apply()
    assert (repository.refs(), repository.status()) == (["foo/bar", "main", "p"], [])
    repository("stop").ok()
    repository.jail("git branch x")
    repository.apply()
    assert "x" in repository.refs()


@ordinary
def test_a_sparse_checkout_stays_sparse(stockade):
    setup = "mkdir in out; touch in/f out/f; git add .; git commit -qm folders; git checkout -qb x"
    setup += "; echo x | tee out/f out/new; git add .; git commit -qm x; git checkout -q main"
    repository = Repository(stockade, f"{setup}; git sparse-checkout set in")
    repository.jail("git merge -q x")
    repository.apply()
    assert (repository.subjects()[0], repository.status()) == ("x", [])


@ordinary
@pytest.mark.parametrize("name", ["lib", "other"])
def test_a_repository_waits_for_its_submodule_and_that_for_its_files(stockade, name):
    repository = Repository(stockade, f"{SUBMODULE} --name {name} ../lib; git commit -qm lib")
    repository.jail(f"(cd lib; {AGENT}); git commit -qam bump")
    repository.write("lib/a", "host\n")
    assert repository.apply(status=1)["conflicts"] == ["lib/a", ".git", f".git/modules/{name}"]
    assert repository.host("git log -1 --format=%s; git -C lib log --format=%s") == "lib\nfirst\n"


@ordinary
def test_a_moved_repository_stays_until_its_copy_has_arrived(stockade):
    repository = Repository(stockade, f"git init -q old; cd old; {FIRST}")
    repository.jail("mv old new")
    repository.write("new", "host\n")
    assert "old/.git" in repository.apply(status=1)["conflicts"]
    assert repository.host("git -C old log --format=%s") == "first\n"
    repository.apply("--force")
    assert repository.host("git -C new log --format=%s; ls") == "first\na\nb\nnew\n"


@ordinary
def test_a_deleted_repository_to_which_the_host_has_pushed_stays(stockade):
    repository = Repository(stockade, "git init -q --bare store; git push -q ./store main")
    repository.jail("rm -rf store; touch x")
    repository.apply("x")
    repository.host(f"{HOST}; git push -q ./store main; git -C store gc -q")
    assert repository.apply(status=1)["conflicts"] == ["store"]
    assert repository.host("git -C store log -1 --format=%s main") == "host\n"


@ordinary
def test_an_unreadable_file_does_not_switch_off_the_check_for_undone_work(stockade):
    repository = Repository(stockade)
    blob = "$(echo other | git hash-object -w --stdin)"
    repository.jail(f"for f in a b; do git update-index --cacheinfo 100644,{blob},$f; done")
    repository.jail("git commit -qm agent")
    repository.host("chmod 0 b")
    assert "cannot tell whether its commits undo" in repository("apply").stdout
    assert repository.subjects() == ["first"]
