"""Snapshots and forks on XFS. That takes a loop device, so this runs only in the VM."""

import os
import subprocess

import pytest
from exact_copies import check_exact_copies
from named import Jail


@pytest.fixture
def state_on_xfs(stockade):
    image, state = stockade.dir / "disk.img", stockade.folder("state")
    image.touch()
    os.truncate(image, 320 << 20)
    subprocess.run(["/sbin/mkfs.xfs", "-q", image], check=True)
    subprocess.run(["mount", "-oloop", image, state], check=True)
    stockade.own(state)
    yield
    stockade.close()
    subprocess.run(["umount", "--lazy", state], check=True)


@pytest.mark.only("ordinary")
def test_reflinks_share_the_data(stockade, state_on_xfs):
    check_exact_copies(stockade, longest_target=1023)  # of a symlink on XFS
    jail = Jail(stockade).start()
    jail.sh("head -c 64M /dev/zero >f").ok()
    jail("snapshot", "a").ok()
    for index in range(8):  # together they are larger than the disk
        jail("fork", f"new-{index}", "--from", "a").ok()
    Jail(stockade, "new-0").sh("echo changed 1<>f").ok()
    Jail(stockade, "new-1").sh("cmp -n 64M f /dev/zero").ok()
