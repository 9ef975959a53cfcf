"""A restored or forked layer still knows what is the jail's change and what is the host's."""

import pytest
from named import Jail
from staged import Project, killed_at, snapshot
from staged_repository import AGENT, HOST, Repository

ordinary = pytest.mark.only("ordinary")


@pytest.fixture(params=["restore", "fork"])
def go_back(request):
    """Has the project be a jail with the files of its snapshot "a"."""

    def act(project):
        if request.param == "restore":
            project("restore", "a").ok()
        else:
            project("fork", "new", "--from", "a").ok()
            project.name = "new"

    return act


def texts(project):
    return {path: data.decode() for path, (kind, _, data) in snapshot(project.dir).items() if data}


def test_changes_come_back_and_apply(stockade, go_back):
    project = Project(stockade, {"edited": "0", "deleted": "0", "d/old": "0", "later": "0"})
    project.sh("printf 1 >edited; rm -r deleted d; mkdir d; printf 1 >d/new").ok()
    expected = project.changes()
    project("snapshot", "a").ok()
    project.sh("printf 2 >later").ok()
    project.carry("discard", "edited")
    go_back(project)
    assert project.changes() == expected
    project.carry("apply")
    assert texts(project) == {"edited": "1", "d/new": "1", "later": "0"}


@ordinary
@pytest.mark.parametrize("wakes", [False, True])
@pytest.mark.parametrize("writer", ["jail", "host"])
def test_what_the_host_has_gained_since_is_kept(stockade, go_back, writer, wakes):
    project = Project(stockade, {"edited": "0", "deleted": "0", "d/old": "0", "gone/old": "0"})
    project.sh("printf 1 | tee edited added >free; rm -r deleted d gone; mkdir d").ok()
    project("snapshot", "a").ok()
    gained = ["edited", "added", "deleted", "d/new", "gone/new", "other"]
    if writer == "jail":
        project.sh(f"mkdir gone; printf 2 | tee {' '.join(gained)}; rm free").ok()
        project.carry("apply")
    else:
        for name in gained:
            project.write(name, "2")
    project("stop").ok()
    go_back(project)
    if wakes:
        project.sh(":").ok()
    report = project.carry("apply", status=1)
    assert {"edited", "added", "deleted"} <= set(report["conflicts"])
    assert texts(project) == {**dict.fromkeys(gained, "2"), "free": "1"}
    project("apply", "--force")
    assert {"d/new", "gone/new", "other"} <= set(texts(project))


@ordinary
@pytest.mark.parametrize("killed", [False, True])
def test_what_was_applied_before_is_no_change(stockade, go_back, killed):
    project = Project(stockade, {"applied": "0", "again": "0"})
    project.sh("printf 1 | tee applied again >linked; ln linked twin").ok()
    if killed:
        assert project("apply", **killed_at("syncfs", 1)).status != 0
    else:
        project.carry("apply")
    project.sh("printf 3 >again").ok()
    project("snapshot", "a").ok()
    for name in "applied", "linked":
        project.write(name, "2")
    go_back(project)
    assert project.changes() == {"again": "modified"}
    project.carry("apply")
    assert texts(project) == {"applied": "2", "linked": "2", "twin": "1", "again": "3"}


@ordinary
def test_a_snapshot_does_not_pass_off_the_hosts_edit_as_seen(stockade):
    project = Project(stockade, {"f": "0"})
    command = project.spawn_sh("old=$(cat f); echo read; read _; echo $old 1 >f")
    assert command.read_line() == "read"
    project.write("f", "host")
    project("snapshot", "a").ok()
    command.finish("\n").ok()
    assert project.carry("apply", status=1)["conflicts"] == ["f"]


@ordinary
def test_two_forks_cannot_overwrite_each_other(stockade):
    project = Project(stockade, {"f": "0"})
    project.sh("printf 1 >f").ok()
    for name in "x", "y":
        project("fork", name).ok()
        Jail(stockade, name).sh(f"printf {name} | tee f {name}").ok()
    assert [stockade("apply", name).status for name in ("x", "y", "box")] == [0, 1, 1]
    assert texts(project) == {"f": "x", "x": "x", "y": "y"}


@ordinary
def test_commits_that_were_applied_since_stay(stockade, go_back):
    repository = Repository(stockade)
    repository.jail(AGENT)
    repository("snapshot", "a").ok()
    repository.jail("echo c >c; git add c; git commit -qm later; git branch side")
    repository.apply()
    go_back(repository)
    assert repository.jail("git log --format=%s").split() == ["agent", "first"]
    repository.apply()
    assert repository.subjects() == ["later", "agent", "first"]
    repository.jail("echo d >d; git add d; git commit -qm other")
    repository.apply(status=1)
    assert repository.subjects() == repository.subjects("side") == ["later", "agent", "first"]
    assert repository.subjects(f"stockade-{repository.name}/main") == ["other", "agent", "first"]


@ordinary
def test_a_copy_that_loses_its_record_of_refs_spares_the_hosts(stockade):
    """Such a record is made again from birth times, and those of a copy are late."""
    repository = Repository(stockade, "git branch side; git pack-refs --all")
    repository.jail("git branch -f side $(git commit-tree -p HEAD -m agent HEAD^{tree})")
    repository("stop").ok()
    repository.host(f"{HOST}; git branch -f side; git pack-refs --all")
    repository.jail(":")
    repository("fork", "new").ok()
    repository.name = "new"
    (record,) = repository.folder().glob("layers/*/repositories/*")
    record.write_bytes(b"damaged")
    repository("apply")
    assert repository.subjects("side") == ["host", "first"]


@ordinary
def test_a_layer_nested_beyond_any_path(stockade, go_back):
    project = Project(stockade, {"f": "0"})
    descend = "for _ in range(500): {}os.chdir('long-enough')\n"
    project.python(descend.format("os.mkdir('long-enough'); ") + "open('f', 'w').write('1')").ok()
    project("snapshot", "a").ok()
    go_back(project)
    assert project.python(descend.format("") + "print(open('f').read())").ok() == "1\n"
