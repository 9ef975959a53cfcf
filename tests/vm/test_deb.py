"""The .deb, which the script `guest` installed. test_systemd.py runs the units that it carries."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import REPOSITORY
from test_example import EXPECTED, totals


def test_the_readmes_example_runs_from_the_installed_files(stockade):
    readme = (REPOSITORY / "README.md").read_text()
    [example] = re.findall(r"^\./dev run (.*)", readme, re.MULTILINE)
    example = example.replace("/tmp/report", '"$1"')
    script = f"cd /usr/share/stockade; stockade run {example}"
    stockade.program("sh", "-ec", script, "sh", stockade.dir / "report").ok()
    assert totals(stockade.dir / "report") == EXPECTED


def test_the_link_is_nsjail_and_is_not_on_the_path(stockade):
    link = "/usr/libexec/stockade/nsjail"
    assert stockade.program(link, "-q", "--chroot", "/", "--", "/bin/echo", "in").ok() == "in\n"
    assert stockade.program("sh", "-c", "command -v nsjail").stdout == ""


def test_the_units_come_from_the_package(stockade):
    manager = "--user" if stockade.user.uid else "--system"
    env = {"XDG_RUNTIME_DIR": f"/run/user/{stockade.user.uid}"}
    unit = stockade.program("systemctl", manager, "cat", "stockade@x", env=env).ok()
    assert 'ExecStart="/usr/bin/stockade" start' in unit


@pytest.mark.only("root")
def test_the_profile_comes_and_goes_only_where_apparmor_can_read_it(stockade):
    profile, abi = Path("/etc/apparmor.d/stockade"), Path("/etc/apparmor.d/abi/4.0")
    install = ["dpkg", "--install", os.environ["STOCKADE_DEB"]]
    assert not profile.exists()
    abi.parent.mkdir(parents=True, exist_ok=True)
    abi.touch()
    try:
        subprocess.run(install, check=True)
        assert 'profile stockade "/usr/bin/stockade"' in profile.read_text()
        subprocess.run(["dpkg", "--remove", "stockade"], check=True)
        assert not profile.exists()
        assert not Path("/usr/share/stockade").exists()
        profile.write_text("# The administrator's own.\n")
    finally:
        subprocess.run(install, check=True)
        abi.unlink()
    assert profile.read_text() == "# The administrator's own.\n"
    profile.unlink()
