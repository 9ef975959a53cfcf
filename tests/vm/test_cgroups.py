"""The limits under cgroup v2. These change the machine's cgroups, so they run only in the VM."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import descendants, proc_text, wait_until
from named import Jail, wait_until_gone
from test_resources import (  # noqa: F401
    assert_killed_for_memory,
    hog,
    test_a_background_process_is_held_too,
    test_a_fork_loop_stops_at_the_limit,
    test_a_kill_for_memory_leaves_a_named_jail_usable,
    test_a_kill_of_an_execs_child_has_reason_memory,
    test_a_named_jail_recovers_from_a_fork_loop,
    test_every_kind_of_memory_counts,
    test_memory_that_is_not_really_used_does_not_count,
    test_the_mechanisms_are_named,
)

ROOT = Path("/sys/fs/cgroup")
LIMITS = ("--memory", "64M", "--pids", "20", "--cpus", "0.5")


@pytest.fixture
def held():
    """With nothing delegated, stockade asks the system's or the user's manager for a scope."""
    return dict.fromkeys(("memory", "pids", "cpus"), "cgroup") | {"disk": None}


def cgroup_of(pid):
    return ROOT / proc_text(pid, "cgroup").strip().removeprefix("0::/")


def manager(stockade):
    """The option that picks the user's manager, with the variable that finds it."""
    stockade.env["XDG_RUNTIME_DIR"] = f"/run/user/{stockade.user.uid}"
    return "--user" if stockade.user.uid else "--system"


@pytest.fixture
def delegated(stockade):
    """A subtree of the user's with an empty `jails`, and the options that start a process in it."""
    unit = f"{stockade.marker}.service"
    service = ["systemd-run", "-q", "-u", unit, "-pDelegate=yes", "-pType=exec"]
    subprocess.run([*service, f"--uid={stockade.user.uid}", "sleep", "inf"], check=True)
    top = ROOT / "system.slice" / unit
    for name in ("caller", "jails"):
        stockade.program("mkdir", top / name).ok()
    with open(top / "caller/cgroup.procs", "wb", 0) as members:
        members.write((top / "cgroup.procs").read_bytes())
        (top / "cgroup.subtree_control").write_text("+memory +pids +cpu")
        yield top, {"preexec_fn": lambda: members.write(b"0")}
    subprocess.run(["systemctl", "stop", unit], check=True)


@pytest.mark.parametrize("end", ["exit", "SIGKILL"])
@pytest.mark.parametrize("source", ["scope", "own", "parent", "named"])
def test_the_cgroup_has_the_limits_and_goes_with_the_jail(stockade, delegated, source, end):
    top, in_leaf = delegated
    in_scope = ["systemd-run", manager(stockade), "-q", "--scope", "-pDelegate=yes"]
    own = "self" if stockade.user.uid else ""  # only the system's manager marks what it delegates
    home, options = {
        "scope": ("stockade-", {}),
        "own": ("run-", {"via": in_scope, "env": {"STOCKADE_CGROUP": own}}),
        "parent": (top.name, in_leaf),
        "named": ("jails", {"env": {"STOCKADE_CGROUP": str(top / "jails")}, **in_leaf}),
    }[source]
    launcher = stockade.spawn_sh("echo up; read _", *LIMITS, **options)
    launcher.read_line()
    processes = descendants(launcher.pid)
    cgroup = cgroup_of(processes[-1])
    assert cgroup.parent.name.startswith(home)
    files = ("memory.max", "memory.swap.max", "pids.max", "cpu.max")
    values = [(cgroup / name).read_text().strip() for name in files]
    assert values == [str(64 << 20), "0", "21", "50000 100000"]
    if end == "exit":
        launcher.finish("\n").ok()
    else:
        launcher.kill()
    wait_until_gone(*processes)
    wait_until(lambda: not (cgroup.parent if source in ("scope", "own") else cgroup).exists())
    units = ("systemctl", manager(stockade), "list-units", "--all", "--plain", "stockade-*")
    wait_until(lambda: cgroup.name not in stockade.program(*units).ok())


def test_cpus_throttles(stockade):
    jail = Jail(stockade).start("--cpus", "0.1")
    jail.sh("while :; do :; done", "--detach").ok()
    statistics = cgroup_of(jail.processes()[-1]) / "cpu.stat"
    wait_until(lambda: "nr_throttled 0\n" not in statistics.read_text())
    assert "nr_throttled" in statistics.read_text()


def test_a_pause_freezes_the_cgroup(stockade):
    jail = Jail(stockade).start("--memory", "64M")
    command = jail.spawn_sh("echo up; read line; echo $line")
    command.read_line()
    events = cgroup_of(jail.processes()[-1]) / "cgroup.events"
    jail("pause").ok()
    assert "frozen 1" in events.read_text()
    assert jail.inspect()["state"] == "paused"
    jail("resume").ok()
    assert command.finish("thawed\n").ok() == "thawed\n"
    jail("pause").ok()
    jail("stop").ok()
    wait_until(lambda: not events.exists())


def test_a_scopes_limits_outlast_a_reload_and_go_with_a_killed_supervisor(stockade):
    jail = Jail(stockade).start("--memory", "64M")
    supervisor, init = jail.processes()
    scope = cgroup_of(init).parent
    stockade.program("systemctl", manager(stockade), "daemon-reload").ok()
    assert_killed_for_memory(jail.python(hog("heap"), "--json"))
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not scope.exists())
    assert jail("exec", "--json", "true").json()["limits"]["memory"] == "cgroup"


@pytest.mark.only("ordinary")
def test_a_cgroup_that_cannot_be_entered_is_an_error_and_leaves_nothing(stockade, delegated):
    top, _ = delegated
    stockade.run(*LIMITS, "true", env={"STOCKADE_CGROUP": str(top)}).fails("cgroup", "denied")
    assert list(top.glob("stockade-*")) == []


@pytest.mark.only("ordinary")
def test_without_a_user_manager_the_fallbacks_hold(stockade):
    env = {"XDG_RUNTIME_DIR": str(stockade.folder("empty"))}
    result = stockade.run(*LIMITS, "--json", "true", env=env).json()
    assert result["limits"] == {
        "memory": "watchdog",
        "disk": None,
        "pids": "rlimit",
        "cpus": "affinity",
    }
    assert "systemd did not give one" in result["warnings"][0]
