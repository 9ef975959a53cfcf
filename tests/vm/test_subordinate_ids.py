"""An image's jail with the range that useradd gave the VM's user in /etc/subuid."""

from pathlib import Path

import pytest
from images import borrowing_image, file
from named import Jail


@pytest.mark.only("ordinary")
def test_the_range_in_etc_subuid_gives_a_real_root(stockade):
    stockade.binary = Path("/usr/bin/stockade")
    owner, first, _ = Path("/etc/subuid").read_text().split(":")
    assert owner == "tester"
    setuid = file("id", Path("/usr/bin/id").read_bytes(), mode=0o4755)
    options = borrowing_image(stockade.dir / "layout", [setuid])
    script = (
        "install -d -o app -m 700 /own; touch /own/f; setpriv --reuid app sh -c 'id -u; /id -u'"
    )

    # This kernel's tmpfs cannot hold a layer, so that of `run` is on disk, with other ids' files.
    before = set(Path("/var/tmp").iterdir())
    assert stockade.sh(script, *options).ok() == "1000\n0\n"
    assert set(Path("/var/tmp").iterdir()) == before

    jail = Jail(stockade).start(*options)
    assert jail.sh(script).ok() == "1000\n0\n"
    assert jail.sh("stat -c %U /own; /id -u", "--user", "app").ok() == "app\n0\n"
    assert jail.sh("kill -STOP $PPID").status == 1
    (own,) = jail.folder().glob("rootfs/*/upper/own")
    assert own.stat().st_uid == int(first) + 1000
