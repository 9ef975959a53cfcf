"""The disk limit as a project quota, on ext4 and XFS. These mount file systems of their own."""

import subprocess

import pytest
import test_disk
from named import Jail
from test_disk import FILL, LIMIT, MIB, assert_has_room, assert_hit_limit

pytestmark = pytest.mark.only("root")

# The tests that hold for both mechanisms run here too, with this file's `mechanism`.
globals().update({name: test for name, test in vars(test_disk).items() if name.startswith("test_")})

MKFS = {"ext4": "mkfs.ext4 -q -b 4096 -O quota,project", "xfs": "mkfs.xfs -q"}


def shell(command):
    return subprocess.check_output(command, shell=True, text=True)


@pytest.fixture(scope="module", params=MKFS)
def volume(request, stage):
    image, folder = stage / f"{request.param}.img", stage / request.param
    folder.mkdir()
    shell(f"truncate -s 600M {image} && {MKFS[request.param]} {image}")
    shell(f"mount -o loop,prjquota {image} {folder}")
    yield folder
    shell(f"umount --lazy {folder}")
    image.unlink()


@pytest.fixture
def mechanism(stockade, volume):
    state = volume / stockade.dir.name
    state.mkdir()
    stockade.env["STOCKADE_HOME"] = str(state)
    yield "quota"
    for jail in stockade("list", "--json").json()["jails"]:
        stockade("rm", jail["name"]).ok()


def test_the_files_of_other_ids_in_closed_folders_count(stockade, mechanism):
    """Replaces the original, whose own mark adds an ordinary caller, who gets no quota."""
    test_disk.test_the_files_of_other_ids_in_closed_folders_count(stockade, mechanism)


def used(jail):
    return jail.inspect()["usage"]["disk_bytes"]


@pytest.mark.parametrize(
    "script",
    [
        FILL,
        "for n in $(seq 48); do fallocate -l 1M $n || break; done; " + FILL,
        "chattr -P . || :; chattr -p 0 . || :; " + FILL,
    ],
    ids=["write", "fallocate", "leave-the-project"],
)
def test_nothing_gets_past_the_quota(stockade, mechanism, script):
    jail = Jail(stockade).start(*LIMIT)
    assert_hit_limit(jail.sh(script, "--json"))
    assert 15 * MIB < used(jail) < 16.25 * MIB


def test_a_deleted_file_counts_while_it_is_open(stockade, mechanism):
    jail = Jail(stockade).start(*LIMIT)
    outcome = jail.sh("exec 3>big; rm big; head -c 48M /dev/zero >&3")
    assert "quota exceeded" in outcome.stderr or "No space left" in outcome.stderr
    assert_has_room(jail)


def test_what_xfs_sets_aside_for_a_growing_file_does_not_make_the_jail_full(stockade, mechanism):
    jail = Jail(stockade).start(*LIMIT)
    writer = jail.spawn_sh("exec 3>f; head -c 10M /dev/zero >&3; echo up; read done")
    assert writer.read_line() == "up"
    assert_has_room(jail)
    writer.finish("\n").ok()
