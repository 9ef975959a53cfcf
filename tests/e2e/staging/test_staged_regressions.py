"""Faults that the models in tests/soak found, each reduced to a fixed order of steps."""

import signal

import pytest
from staged import Project, killed_at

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
