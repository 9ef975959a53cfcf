"""The copy is exact, whatever the jail has made."""

import shutil

import pytest
from copies import leftovers
from exact_copies import check_exact_copies
from named import Jail


@pytest.mark.callers
def test_every_kind_of_file(stockade):
    check_exact_copies(stockade)
    assert leftovers(stockade) == []


@pytest.mark.only("ordinary")
def test_folders_nested_beyond_any_path(stockade):
    jail = Jail(stockade).start()
    descend = "for _ in range(1500): {}os.chdir('long-enough')\n"
    make = descend.format("os.mkdir('long-enough'); ")
    jail.python(
        f"top = os.open('.', 0)\n{make}open('a', 'w'); os.link('a', 'b', dst_dir_fd=top)"
    ).ok()
    few_files = ["prlimit", "--nofile=256"]
    jail("snapshot", "a", via=few_files).ok()
    jail("fork", "new", "--from", "a", via=few_files).ok()
    check = (
        f"b = os.stat('b')\n{descend.format('')}print(os.stat('a').st_ino == b.st_ino, b.st_nlink)"
    )
    assert Jail(stockade, "new").python(check).ok() == "True 2\n"
    jail("snapshot", "a", "--remove", via=few_files).ok()
    stockade("rm", "box", "new").ok()


def test_a_staged_rootfs_costs_only_its_changes(stockade):
    root = stockade.folder("root")
    stockade.folder("root/bin")
    stockade.own(shutil.copy(shutil.which("busybox"), root / "bin/busybox"))
    for name in "sh", "rm", "mkdir", "find", "sort":
        stockade.link(f"root/bin/{name}", "busybox")
    for name in "kept", "deleted", "also-deleted", "replaced/old":
        stockade.file(f"root/data/{name}")
    jail = Jail(stockade).start("--rootfs", root, "--set", "rootfs { access: STAGED }")
    jail.sh("cd /data; rm -r *deleted replaced; mkdir replaced; echo >replaced/new").ok()
    assert jail("snapshot", "a", "--json").json()["bytes"] < 200_000
    jail.sh("rm -r /data").ok()
    jail("fork", "new", "--from", "a").ok()
    jail("restore", "a").ok()
    for name in "box", "new":
        files = Jail(stockade, name).sh("cd /data; find . -type f | sort").ok()
        assert files == "./kept\n./replaced/new\n"


@pytest.mark.only("root")
def test_a_mount_in_the_jails_folder_is_not_entered(stockade):
    jail = Jail(stockade).start()
    jail.sh("mkdir m").ok()
    jail("stop").ok()
    folder, outside = jail.folder(), stockade.file("outside/f").parent
    jail("snapshot", "a", via=stockade.host(f"mount --bind {outside} {folder}/workspace/m")).ok()
    assert list((folder / "snapshots/a/workspace/m").iterdir()) == []
