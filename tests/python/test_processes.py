"""Managed processes and pausing, by both routes."""

import asyncio
import signal

import pytest
from stockade import (
    AsyncJail,
    Jail,
    JailNotRunningError,
    JailPausedError,
    ProcessNotFoundError,
    StockadeError,
)
from support import PATIENCE, avoid_the_socket, eventually, runs, state_of


def find(jail, id):
    return next(process for process in jail.processes() if process.id == id)


def test_both_routes_list_the_same_processes(jail, monkeypatch):
    ended = jail.exec_detached(["false"])
    jail.exec_detached(["cat"], stdin=True)
    jail.exec_detached(["cat"], terminal=True)
    eventually(lambda: not find(jail, ended).running)
    with jail.spawn(["sleep", "600"]):
        listed = jail.processes()
        avoid_the_socket(monkeypatch)
        assert jail.processes() == listed
    assert [(p.command[0], p.exit_code, p.managed, p.stdin, p.terminal) for p in listed] == [
        ("false", 1, True, False, False),
        ("cat", None, True, True, False),
        ("cat", None, True, True, True),
        ("sleep", None, False, False, False),
    ]


def test_attaching_leaving_and_attaching_again(jail, route):
    id = jail.exec_detached("echo first; cat; exit 3", stdin=True)
    with jail.attach_process(id) as attached:
        assert attached.stdout.readline() == b"first\n"
        attached.stdin.write(b"\xff second\n")
        attached.stdin.flush()
        assert attached.stdout.readline() == b"\xff second\n"
        attached.stdin.write(b"third\n")
    with pytest.raises(StockadeError, match="closed before"):
        attached.wait()
    assert find(jail, id).stdin
    with jail.attach_process(id) as attached:
        attached.stdin.close()
        assert attached.stdout.read() == b"first\n\xff second\nthird\n"
        result = attached.wait(PATIENCE)
        assert (result.reason, result.exit_code) == ("exited", 3)


def test_much_input_and_a_terminal(jail, route):
    with jail.attach_process(jail.exec_detached(["wc", "-c"], stdin=True)) as attached:
        attached.stdin.write(bytes(1_000_000))
        attached.stdin.close()
        assert attached.stdout.read() == b"1000000\n"
    with jail.attach_process(
        jail.exec_detached("test -t 0 && echo pty", terminal=True)
    ) as attached:
        assert attached.stdout.read() == b"pty\r\n"


def test_lost_output_is_reported(jail):
    id = jail.exec_detached("echo go; read; head -c 8000000 /dev/zero", stdin=True)
    with jail.attach_process(id) as attached:
        attached.stdin.close()
        eventually(lambda: not find(jail, id).running)
        assert len(attached.stdout.read()) < 8000000
        assert b"bytes of output are missing" in attached.stderr.read()
        assert attached.wait().truncated


def test_output_lost_before_attaching_is_reported(jail):
    id = jail.exec_detached("head -c 3000000 /dev/zero")
    eventually(lambda: not find(jail, id).running)
    with jail.attach_process(id) as attached:
        missing = 3000000 - len(attached.stdout.read())
        assert f"{missing} bytes of output are missing".encode() in attached.stderr.read()
        assert attached.wait().truncated


def test_closing_a_terminals_input_after_an_unfinished_line(jail, route):
    with jail.attach_process(jail.exec_detached(["wc", "-c"], terminal=True)) as attached:
        attached.stdin.write(b"abc")
        attached.stdin.close()
        assert attached.wait(PATIENCE).ok
        assert attached.stdout.read() == b"abc3\r\n"


def leave_after_writing(jail, id, pieces):
    with jail.attach_process(id) as attached:
        attached.stdin.writelines(pieces)


def leave_after_writing_async(jail, id, pieces):
    async def main():
        async with await AsyncJail(jail).attach_process(id) as attached:
            attached.stdin.writelines(pieces)

    asyncio.run(main())


@pytest.mark.parametrize("leave", [leave_after_writing, leave_after_writing_async])
def test_leaving_passes_on_all_input_or_says_so(jail, leave, monkeypatch):
    slow = "for i in $(seq 40); do sleep 0.01; head -c 10000; done | wc -c"
    id = jail.exec_detached(slow, stdin=True)
    with monkeypatch.context() as patch:
        for module in "_relay", "_process", "_aio_process":
            patch.setattr(f"stockade.{module}.INPUT_SECONDS", PATIENCE)
        leave(jail, id, [bytes(1000)] * 400)
    with jail.attach_process(id) as attached:
        attached.stdin.close()
        assert attached.stdout.read() == b"400000\n"
    with pytest.raises(StockadeError, match="input left"):
        leave(jail, jail.exec_detached(["sleep", "600"], stdin=True), [bytes(100_000)])


def test_leaving_right_after_closing_stdin(jail, route):
    id = jail.exec_detached("cat >f; sleep 600", stdin=True)
    with jail.attach_process(id) as attached:
        attached.stdin.write(b"all")
        attached.stdin.close()
        eventually(lambda: not find(jail, id).stdin)
    eventually(lambda: jail.exec("cat f").stdout == "all")


def test_terminating_a_command_of_a_paused_jail(jail, route):
    with jail.spawn("echo up; sleep 600") as process:
        process.stdout.readline()
        jail.pause()
        process.terminate()
        result = process.wait(PATIENCE)
    assert (result.exit_code, result.signal) == (143, signal.SIGTERM)
    assert "is paused" in result.error


def test_kill(jail, route):
    id = jail.exec_detached("setsid sleep 600 & wait")
    eventually(lambda: runs(jail, "sleep"))
    jail.kill(id, signal.SIGTERM)
    eventually(lambda: not runs(jail, "sleep") and find(jail, id).exit_code == 143)
    for call in jail.kill, jail.attach_process:
        with pytest.raises(ProcessNotFoundError, match="99999"):
            call(99999)
    with pytest.raises(ValueError, match="signal"):
        jail.kill(id, 0)
    with pytest.raises(TypeError, match="attach_process"):
        jail.attach(id)


def test_pause_and_resume(jail, route):
    jail.write("f", "kept")
    jail.stat("f")
    jail.pause()
    assert jail.inspect().state == "paused"
    for call in lambda: jail.exec(["true"]), lambda: jail.read("f"):
        with pytest.raises(JailPausedError):
            call()
    jail.resume()
    assert jail.exec(["cat", "f"]).stdout == "kept"


def test_these_calls_do_not_wake_a_jail(name):
    with Jail(name) as jail:
        jail.stop()
        assert not jail.processes()
        for call in jail.pause, jail.resume, lambda: jail.kill(1), lambda: jail.attach_process(1):
            with pytest.raises(JailNotRunningError):
                call()
        assert state_of(name) == "stopped"


def test_with_asyncio(jail, route):
    async def main():
        shared = AsyncJail(jail)
        id = await shared.exec_detached(["cat"], stdin=True)
        async with await shared.attach_process(id) as attached:
            attached.stdin.write(b"hello\n")
            await attached.stdin.drain()
            assert await attached.stdout.readline() == b"hello\n"
        await shared.pause()
        await shared.resume()
        assert [process.stdin for process in await shared.processes()] == [True]
        async with await shared.attach_process(id) as attached:
            assert await attached.stdout.readline() == b"hello\n"
            await shared.kill(id)
            assert (await attached.wait()).exit_code == 137

    asyncio.run(main())
