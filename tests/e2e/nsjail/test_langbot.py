"""LangBot's real NsjailBackend, with a link named nsjail first on its PATH."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from harness import REPOSITORY, SYSTEM_PATH

pytestmark = pytest.mark.slow

PACKAGES = Path(os.environ.get("STOCKADE_TEST_LANGBOT", REPOSITORY / ".venv/langbot"))
# The backend judges cgroup v2 by these two files, and writes to one. It never sees the real ones.
NO_CGROUPS = "mount -t proc proc /proc; mount -t tmpfs none /sys/fs/cgroup"
MOCK_CGROUPS = f"""{NO_CGROUPS}
    echo memory pids cpu | tee /sys/fs/cgroup/cgroup.controllers \
        > /sys/fs/cgroup/cgroup.subtree_control"""
with_and_without_cgroups = pytest.mark.parametrize("cgroups", [False, True])


@pytest.fixture(scope="session")
def library(stage):
    assert PACKAGES.is_dir(), "./dev test --all installs tests/requirements-langbot.txt"
    folder = shutil.copytree(PACKAGES, stage / "langbot")
    for name in "langbot_driver.py", "harness.py":
        shutil.copyfile(Path(__file__).parents[1] / name, folder / name)
    return folder


@pytest.fixture
def langbot(stockade, library):
    link = stockade.link("libexec/nsjail", stockade.binary)
    stockade.folder("work")

    def scenario(name, cgroups=False, via=()):
        setup = MOCK_CGROUPS if cgroups else NO_CGROUPS
        apart = stockade.host(setup, "--pid", "--fork", "--kill-child", "--net")
        env = {"PATH": f"{link.parent}:{SYSTEM_PATH}", "STOCKADE_CGROUP": "none"}
        driver = "/usr/bin/python3", "-B", library / "langbot_driver.py", name, stockade.marker
        return json.loads(stockade.program(*driver, env=env, via=[*apart, *via]).ok())

    return scenario


@with_and_without_cgroups
def test_the_strict_readiness_probe(langbot, cgroups):
    found = langbot("readiness", cgroups)
    checks = "available", "namespace_isolation", "mount_isolation", "network_isolation"
    assert [found[check] for check in checks] == [True] * 4, found
    assert found["cgroup_v2"] is cgroups


def test_exec(langbot, stockade):
    found = langbot("execute")
    assert found["python"] == ["completed", 0, "42", ""]
    answer = stockade.dir / "work/answer"
    assert (answer.read_text(), answer.stat().st_uid) == ("42\n", stockade.user.uid)
    assert found["later"] == ["completed", 0, "42\na 'b'", ""]
    assert found["failing"] == ["completed", 3, "", "oops"]
    assert found["read_only"][3].count("Read-only file system") == 3
    view = found["view"][2]
    assert "workspace" in view.split()
    assert not {"mnt", "root", "var", "sys"} & set(view.split())
    assert "CapEff:\t0000000000000000\nSeccomp:\t2" in view
    assert "sessions" not in view
    assert found["own_net"][2].startswith("net:")
    assert found["own_net"][2] != found["our_net"] == found["host_net"][2]


def test_a_timeout_leaves_nothing(langbot):
    assert langbot("timeout") == {"status": "timed_out", "left": []}


@with_and_without_cgroups
def test_limits(langbot, cgroups):
    found = langbot("limits", cgroups)
    assert "Resource temporarily unavailable" in found["forks"][3]
    if cgroups:
        assert found["hog"][:2] == ["completed", 137]


def test_a_stdio_mcp_server_as_a_managed_process(langbot):
    assert langbot("mcp") == {
        "name": "notes",
        "called": "wrote 100000",
        "beside": ["completed", 0, "200000", ""],
        "stderr": "goodbye\n",
        "status": 0,
    }


@pytest.mark.parametrize("landlock", [True, False])
def test_strays_are_found_by_the_launchers_command_line(langbot, stockade, landlock):
    via = () if landlock else stockade.denying("landlock_create_ruleset", errno.ENOSYS)
    assert langbot("strays", via=via) == {"stopped": [-9, []], "swept": [-9, []], "folders": 0}
