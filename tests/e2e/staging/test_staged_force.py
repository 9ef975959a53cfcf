"""`apply --force` settles what both sides changed, and removes nothing that the jail never had."""

import pytest
from staged import Project, snapshot


def files(project):
    return sorted(path for path, entry in snapshot(project.dir).items() if entry[0] == "file")


@pytest.mark.parametrize("earlier", ["nothing", "apply", "stop"])
@pytest.mark.parametrize(
    ("in_jail", "on_host", "left"),
    [
        ("rm -r d", "echo host | tee d/f d/new", ["d/new"]),
        ("rm -r d", "mkdir d/s/n; echo host >d/s/n/new", ["d/s/n/new"]),
        ("rm -r d; mkdir d; touch d/own", "echo host >d/new", ["d/new", "d/own"]),
        ("rm -r d", "mv ../other d/moved", ["d/moved/f"]),
        ("rm -r d", "rm -r d; mv ../other d", ["d/f"]),
        ("rm -r d", "rm -r d; echo host >d", ["d"]),
        ("rm d/f", "rm d/f; mv ../other d/f", ["d/f/f", "d/s/g"]),
        ("rm d/f", "echo host >d/draft; mv d/draft d/f", ["d/s/g"]),
    ],
)
def test_force_keeps_what_only_the_host_had(stockade, in_jail, on_host, left, earlier):
    stockade.file("other/f", "precious\n")
    project = Project(stockade, {"d/f": "old\n", "d/s/g": "old\n"})
    project.sh(f"{in_jail}; touch x").ok()
    if earlier == "apply":
        project.carry("apply", "x")
    elif earlier == "stop":
        project("stop").ok()
    stockade.program("sh", "-ec", on_host, cwd=project.dir).ok()
    project.carry("apply", "--force")
    for _ in range(2):
        assert (files(project), project.changes()) == ([*left, "x"], {})
        project("stop").ok()
        project.sh("true").ok()


def test_force_says_what_it_kept(stockade):
    project = Project(stockade, {"d/f": "old\n"})
    project.sh("rm -r d").ok()
    project.write("d/new", "host\n")
    assert project("apply", "--force").ok().splitlines() == [
        "applied deleted  d/f",
        "d/new: kept: it is the host's own, which the jail may never have had",
    ]
    project("stop").ok()
    assert project.sh("cat d/*").ok() == "host\n"


@pytest.mark.parametrize("in_jail", ["rm -r d; echo jail >d", "rm -r d; ln -s x d", "echo j >n"])
def test_force_puts_no_file_in_place_of_the_hosts_work(stockade, in_jail):
    project = Project(stockade, {"d/f": "old\n"})
    project.sh(in_jail).ok()
    hosts = [project.write(f"{folder}/new", "host\n") for folder in "dn"]
    report = project.carry("apply", "--force", status=1)
    assert (report["conflicts"], "never had" in report["error"]) == ([in_jail[-1]], True)
    assert [file.read_text() for file in hosts] == ["host\n", "host\n"]


def test_a_folder_can_be_deleted_after_the_host_has_edited_in_it(stockade):
    project = Project(stockade, {"d/f": "old\n"})
    project.sh("touch d/own").ok()
    project.write("d/f", "host\n")
    project.sh("rm -r d").ok()
    assert project.carry("apply")["applied"] == ["d/f"]


def test_force_keeps_a_file_that_the_jail_could_not_see(stockade):
    project = Project(stockade, {})
    project.sh("! test -e f").ok()  # overlayfs goes on saying so
    project.write("f", "host\n")
    project.sh("echo scratch >f; rm f").ok()
    assert (project.carry("apply", "--force")["kept"], files(project)) == (["f"], ["f"])
