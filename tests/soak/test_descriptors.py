"""A client, supervisor or init without descriptors gives a clear error, and loses nothing."""

import os
import pty

import pytest
from named import Jail, listed

MOST = 400


def assert_names_the_cause(outcome):
    assert outcome.status in (1, 125), outcome
    assert outcome.stderr.startswith("stockade: ")
    assert "open files" in outcome.stdout + outcome.stderr


def raise_limit_until_it_works(attempt, first):
    """Tries each limit, so that each descriptor is the one too many. Returns the success."""
    limit = first
    while (outcome := attempt(limit)).status:
        assert_names_the_cause(outcome)
        limit += 1 if limit < 60 else 20
        assert limit < MOST
    assert limit > first
    return outcome


def limited(limit):
    return {"via": ["prlimit", f"--nofile={limit}"]}


@pytest.mark.parametrize("network", [(), ("--allow", "gateway.test")], ids=["plain", "filtered"])
def test_a_launcher(stockade, network):
    def attempt(limit):
        return stockade.run(*network, "echo", "ran", **limited(limit))

    assert raise_limit_until_it_works(attempt, 3).ok() == "ran\n"


def test_a_start(stockade):
    def attempt(limit):
        assert listed(stockade) == {}
        return stockade("start", "box", **limited(limit))

    raise_limit_until_it_works(attempt, 3).ok()


def test_a_client(stockade):
    project = stockade.file("project/f", "old").parent
    Jail(stockade).start("--stage", project)
    for call in ("file write box f", "exec box cp f g", "apply box", "stop box"):
        words = call.split()
        raise_limit_until_it_works(lambda n, x=words: stockade(*x, input="new", **limited(n)), 3)
    assert {path.name: path.read_text() for path in project.iterdir()} == {"f": "new", "g": "new"}


@pytest.mark.only("ordinary")
def test_descriptors_in_flight_count_too(stockade):
    """Those that any process of the user has sent, and nobody has received yet."""
    jail = Jail(stockade).start()
    code = "import socket as s; a, b = s.socketpair(); s.send_fds(a, [b'x'], [0] * 30); print()"
    holder = stockade.spawn_program("python3", "-uc", code + "; input()")
    holder.read_line()
    assert_names_the_cause(jail("exec", "true", **limited(25)))
    holder.finish("\n").ok()


def test_a_removal(stockade):
    def attempt(limit):
        Jail(stockade).start()
        return stockade("rm", "box", **limited(limit))

    raise_limit_until_it_works(attempt, 3).ok()
    attempt(MOST).ok()  # which also finishes those that were cut short
    assert list(stockade.dir.glob("state/jails/*")) == []


@pytest.mark.parametrize("stdin", ["pipe", "terminal"])
@pytest.mark.parametrize("process", ["supervisor", "init"])
def test_a_jail_refuses_new_commands_and_keeps_those_it_has(stockade, process, stdin):
    jail = Jail(stockade).start()
    earlier = jail.spawn_sh("echo up; cat")
    earlier.read_line()
    pid = jail.inspect()["pid"] if process == "supervisor" else jail.find("stockade-init")[0]
    if not os.access(f"/proc/{pid}/fd", os.R_OK):
        first = 7  # init is closed to its user, and has at least these
    else:
        first = min(set(range(MOST)) - set(map(int, os.listdir(f"/proc/{pid}/fd"))))
    master, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout"), terminal) if stdin == "terminal" else {}

    def attempt(limit):
        stockade.program("prlimit", "--pid", pid, f"--nofile={limit}:").ok()
        return jail("exec", "true", **streams)

    raise_limit_until_it_works(attempt, first).ok()
    os.close(master)
    os.close(terminal)
    assert earlier.finish("still here").ok() == "still here"
