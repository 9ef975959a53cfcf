"""Deletions that overlayfs does not record, because it has not seen the host's folder."""

import signal

import pytest
from staged import Project, killed_at, snapshot


def files(project):
    return sorted(path for path, entry in snapshot(project.dir).items() if entry[0] == "file")


def seen(project):
    return project.sh("find . -type f -printf '%P\\n' | sort").ok().split()


def both_make(stockade, hosts="n"):
    """The jail and then the host make the folder n."""
    project = Project(stockade, {})
    project.sh("mkdir -p n/m; echo 1 >n/f; echo 2 >n/m/g; echo 3 >n/keep").ok()
    stockade.folder(f"project/{hosts}")
    return project


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("hosts", ["n", "n/m"])
@pytest.mark.parametrize(
    ("script", "changes", "left"),
    [
        ("rm n/f", {"n/f": "deleted"}, ["n/keep", "n/m/g"]),
        ("mv n/f n/e", {"n/e": "added", "n/f": "deleted"}, ["n/e", "n/keep", "n/m/g"]),
        ("rm n/m/g", {"n/m/g": "deleted"}, ["n/f", "n/keep"]),
        ("rm -r n/m", {"n/m/g": "deleted"}, ["n/f", "n/keep"]),
        ("rm -r n/m; mkdir n/m", {"n/m/g": "deleted"}, ["n/f", "n/keep"]),
    ],
)
def test_what_was_applied_can_be_deleted(stockade, script, changes, left, hosts, restart):
    project = both_make(stockade, hosts)
    project.carry("apply")
    project.sh(script).ok()
    if restart:
        project("stop").ok()
    assert (seen(project), project.changes()) == (left, changes)
    project.carry("apply")
    assert (files(project), project.changes()) == (left, {})
    project("stop").ok()
    assert (seen(project), project.changes()) == (left, {})


@pytest.mark.parametrize("paths", [(), ("n",)])
@pytest.mark.parametrize("running", [True, False])
def test_the_deletion_can_be_discarded(stockade, running, paths):
    project = both_make(stockade)
    project.carry("apply")
    project.sh("rm -r n/f n/m").ok()
    if not running:
        project("stop").ok()
    assert project.carry("discard", *paths)["discarded"] == ["n/f", "n/m/g"]
    for _ in range(2):
        assert (seen(project), project.changes()) == (["n/f", "n/keep", "n/m/g"], {})
        project("stop").ok()


def test_what_discard_brought_can_be_deleted(stockade):
    project = both_make(stockade)
    project.write("n/f", "host\n")
    project.carry("discard", "n/f")
    assert project.sh("cat n/f; rm n/f").ok() == "host\n"
    assert project.changes("n/f") == {"n/f": "deleted"}


def test_a_deletion_shows_in_a_folder_that_the_host_has_replaced(stockade):
    project = Project(stockade, {"d/old": "old\n"})
    project.sh("echo jail >d/f").ok()
    (project.dir / "d").rename(stockade.dir / "aside")
    stockade.folder("project/d")
    project.carry("apply")
    project.sh("rm d/f").ok()
    assert project.changes() == {"d/f": "deleted"}


def test_a_deletion_shows_below_a_folder_that_was_not_applied(stockade):
    project = both_make(stockade, "n/m")
    (project.dir / "n/m").chmod(0o700)
    project.carry("apply", "n/m/g")
    project.sh("rm -r n/m").ok()
    assert project.changes("n/m") == {"n/m/g": "deleted"}


@pytest.mark.parametrize("restart", [False, True])
def test_the_hosts_work_in_the_folder_stays(stockade, restart):
    project = both_make(stockade, "n/m")
    project.write("n/hosts", "host\n")
    project.write("n/m/hosts", "host\n")
    project.carry("apply")
    project.write("n/f", "host\n")
    project.sh("rm -r n/f n/m").ok()
    if restart:
        project("stop").ok()
        assert seen(project) == ["n/hosts", "n/keep"]
    assert project.carry("apply", status=1)["conflicts"] == ["n/f", "n/m/hosts"]
    assert files(project) == ["n/f", "n/hosts", "n/keep", "n/m/hosts"]


def test_what_both_deleted_is_the_hosts_to_make_again(stockade):
    project = both_make(stockade)
    project.carry("apply")
    stockade.program("rm", "-r", "n/f", "n/m", cwd=project.dir).ok()
    project.sh("rm -r n/f n/m").ok()
    project.write("n/f", "host\n")
    project.write("n/m/g", "host\n")
    assert project.changes() == {}
    project("stop").ok()
    assert project.sh("cat n/f n/m/g").ok() == "host\nhost\n"


def test_what_a_killed_apply_wrote_can_be_deleted(stockade):
    project = both_make(stockade)
    assert project("apply", **killed_at("syncfs", 1)).status == -signal.SIGKILL
    project.sh("rm n/f").ok()
    assert project.changes() == {"n/f": "deleted"}


@pytest.mark.only("ordinary")
def test_what_a_killed_start_took_out_of_the_layer_is_no_deletion(stockade):
    project = both_make(stockade)
    project.carry("apply")
    project.sh("rm n/f").ok()
    project("stop").ok()
    [upper] = project.folder().glob("layers/*/upper")
    for when in range(1, 100):
        killed = project("start", "--foreground", **killed_at("renameat", when))
        assert killed.status == -signal.SIGKILL
        assert project.changes() == {"n/f": "deleted"}
        if not (upper / "n/keep").exists():
            break
    assert (seen(project), project.changes()) == (["n/keep", "n/m/g"], {"n/f": "deleted"})
