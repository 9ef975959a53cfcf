"""The host changes a path after apply has looked at it, and before apply gets to it."""

import os
import signal
import stat
import time
from pathlib import Path

import pytest
from harness import descendants, read_some, wait_until
from named import Jail
from staged import Project, snapshot


def apply_around(project, change, *args, via=()):
    """Stops apply after its first step, the removal of z, and calls `change` meanwhile."""
    log = project.stockade.file("trace")
    strace = ["strace", f"-o{log}", "-eunlinkat", "-einject=unlinkat:signal=STOP:when=1"]
    process = project.stockade.spawn(
        "apply",
        project.name,
        "--json",
        *args,
        via=[*via, *strace],
        env={"LSAN_OPTIONS": "detect_leaks=0"},
    )
    wait_until(lambda: "stopped by SIGSTOP" in log.read_text())
    assert not (project.dir / "z").exists()
    change()
    [apply] = descendants(process.pid)
    os.kill(apply, signal.SIGCONT)
    outcome = process.finish()
    assert (outcome.status, outcome.stderr, outcome.json()["failed"]) == (1, "", []), outcome.stdout
    return outcome.json()


@pytest.mark.parametrize(
    ("in_jail", "name", "conflict"),
    [
        ("echo jail >d/f", "d/f", "d/f"),
        ("rm d/f", "d/f", "d/f"),
        ("rm d/f; mkdir d/f", "d/f", "d/f"),
        ("echo jail >d/new", "d/new", "d/new"),
        ("rm -r d", "d/new", "d"),
    ],
)
def test_what_the_host_writes_during_apply_stays(stockade, in_jail, name, conflict):
    project = Project(stockade, {"d/f": "old\n", "z": ""})
    project.sh(f"{in_jail}; rm z").ok()
    report = apply_around(project, lambda: project.write(name, "new\n"))
    assert report["conflicts"] == [conflict]
    assert project.carry("apply", status=1)["conflicts"] == [conflict]
    assert (project.dir / name).read_text() == "new\n"
    assert "d/.stockade-draft" not in snapshot(project.dir)


def test_a_file_that_the_host_deletes_during_apply_stays_deleted(stockade):
    project = Project(stockade, {"f": "old\n", "z": ""})
    project.sh("echo jail >f; rm z").ok()
    assert apply_around(project, (project.dir / "f").unlink)["conflicts"] == ["f"]
    assert snapshot(project.dir) == {}


def test_a_folder_that_the_host_closes_during_apply_stays_closed(stockade):
    project = Project(stockade, {"d/f": "old\n", "z": ""})
    project.sh("chmod 775 d; rm z").ok()
    assert apply_around(project, lambda: (project.dir / "d").chmod(0o700))["conflicts"] == ["d"]
    assert stat.S_IMODE((project.dir / "d").stat().st_mode) == 0o700


def wait_for_a_new_second():
    """What follows has a whole second to fit into."""
    second = int(time.time())
    wait_until(lambda: time.time() > second + 1.02)


@pytest.fixture
def unstarted(stockade):
    """A jail for the files f and z, on a file system that keeps only whole seconds.

    Its `dir` is the staged folder, and its `via` leads to where that is mounted.
    """
    setup = "truncate -s 8M disk; mkfs.ext4 -q -I 128 disk >&2; mkdir w; mount -o loop disk w"
    holder = stockade.spawn_program("sh", "-c", "echo; read line", via=stockade.host(setup))
    if not read_some(holder.stdout.fileno()):
        pytest.skip(f"cannot mount an image: {holder.finish().stderr}")
    jail = Jail(stockade)
    jail.dir = Path(f"/proc/{holder.pid}/cwd/w")
    jail.via = ["nsenter", f"--target={holder.pid}", "--mount", "--wd"]
    for name in "fz":
        (jail.dir / name).write_text("old\n")
    return jail


@pytest.fixture
def coarse(unstarted):
    """That jail, once it has changed f and removed z."""
    via = unstarted.via
    unstarted.start("--stage", "w", via=via).sh("echo jail >f; rm z", via=via).ok()
    wait_for_a_new_second()
    return unstarted


@pytest.mark.only("root")
def test_a_file_that_is_replaced_in_the_second_of_the_start_stays(unstarted):
    jail, via = unstarted, unstarted.via
    wait_for_a_new_second()
    jail.start("--stage", "w", via=via).sh("cat f", via=via).ok()
    (jail.dir / "draft").write_text("host\n")
    (jail.dir / "draft").rename(jail.dir / "f")  # overlayfs goes on showing the old one
    jail.sh("echo jail >>f", via=via).ok()
    assert jail("apply", "--json", via=via).json()["conflicts"] == ["f"]
    assert (jail.dir / "f").read_text() == "host\n"


@pytest.mark.only("root")
def test_an_edit_in_the_second_of_the_scan_stays(coarse):
    file = coarse.dir / "f"
    file.write_text("one\n")
    report = apply_around(coarse, lambda: file.write_text("two\n"), "--force", via=coarse.via)
    assert (report["conflicts"], file.read_text()) == (["f"], "two\n")


@pytest.mark.only("root")
def test_an_edit_in_the_second_of_an_apply_stays(coarse):
    coarse("apply", via=coarse.via).ok()
    (coarse.dir / "f").write_text("host\n")
    assert coarse("apply", via=coarse.via).ok() == ""
    assert (coarse.dir / "f").read_text() == "host\n"
