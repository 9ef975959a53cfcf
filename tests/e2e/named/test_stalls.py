"""No client waits for ever on a supervisor that is stopped, or whose socket is lost."""

import os
import signal

import pytest
from harness import wait_until
from named import Jail, listed, wait_until_gone

pytestmark = pytest.mark.only("ordinary")


def stall(jail):
    pid = jail.inspect()["pid"]
    os.kill(pid, signal.SIGSTOP)
    return pid


def test_a_stopped_supervisor_hangs_nothing(stockade):
    jail = Jail(stockade).start()
    Jail(stockade, "good").start()
    timed = jail.spawn_sh("echo up; sleep 600", "--timeout", "3s")
    ended = jail.spawn_sh("echo up; sleep 600")
    assert (timed.read_line(), ended.read_line()) == ("up", "up")
    stall(jail)
    ended.terminate()
    unstarted = jail.spawn_sh("true", "--timeout", "100ms", "--json")
    inspect = stockade.spawn("inspect", "box", "--json")
    assert listed(stockade) == {"box": "unknown", "good": "running"}
    timed.finish().fails("timed out after 3s", status=124)
    ended.finish().fails("does not answer", status=128 + signal.SIGTERM)
    for process in (unstarted, inspect):
        outcome = process.finish()
        assert (outcome.status, outcome.json()["error_code"]) == (125, "unresponsive")


def test_a_stopped_supervisor_without_its_socket_is_not_taken_for_a_stopped_jail(stockade):
    jail = Jail(stockade).start()
    jail.sh("echo same >/tmp/f").ok()
    socket = jail.folder() / "socket"
    pid = stall(jail)
    socket.unlink()
    calls = [jail.spawn_sh("echo ran >/tmp/f", "--timeout", "2s", "--json")]
    calls += [stockade.spawn(verb, "box", "--json") for verb in ("inspect", "ps", "pause")]
    assert listed(stockade) == {"box": "unknown"}
    for process in calls:
        outcome = process.finish()
        assert (outcome.status, outcome.json()["error_code"]) == (125, "unresponsive")
    os.kill(pid, signal.SIGCONT)
    assert jail.sh("cat /tmp/f").ok() == "same\n"


def test_stop_and_rm_kill_a_stopped_supervisor_with_or_without_its_socket(stockade):
    kept, removed = Jail(stockade, "kept").start(), Jail(stockade, "removed").start()
    socket = removed.folder() / "socket"
    processes = kept.processes() + removed.processes()
    stall(kept)
    stall(removed)
    socket.unlink()
    verbs = [("stop", "kept"), ("rm", "removed")]
    for process in [stockade.spawn(*verb, "--grace", "100ms") for verb in verbs]:
        process.finish().ok()
    wait_until_gone(*processes)
    assert listed(stockade) == {"kept": "stopped"}


def test_a_lost_socket_is_made_again(stockade):
    jail = Jail(stockade).start()
    jail.sh("echo same >/tmp/f").ok()
    socket = jail.folder() / "socket"
    socket.unlink()
    assert jail.sh("cat /tmp/f").ok() == "same\n"
    socket.unlink()
    wait_until(lambda: listed(stockade) == {"box": "running"})
    socket.unlink()
    jail("rm").ok()
    assert listed(stockade) == {}
