"""AsyncJail."""

import asyncio
import gc
import os
import threading

import pytest
import stockade._aio
from stockade import AsyncJail, Jail, StockadeError
from stockade._cli import Call
from support import PATIENCE, eventually, runs, state_of


def test_it_has_every_method_of_jail():
    def methods(kind):
        return {name for name in dir(kind) if name[0] != "_" and callable(getattr(kind, name))}

    assert methods(Jail) - methods(AsyncJail) == {"list", "reader"}


def test_many_commands_run_at_once():
    async def main():
        async with AsyncJail(env={"A": "a"}) as jail:
            # None of them ends before all have started.
            script = "touch {0}; until set -- *; [ $# = 40 ]; do sleep 0.2; done; echo $A-{0}"
            calls = [jail.exec(script.format(n), timeout=PATIENCE) for n in range(40)]
            assert [r.stdout for r in await asyncio.gather(*calls)] == [
                f"a-{n}\n" for n in range(40)
            ]
            assert len(await jail.ls()) == 40
            with pytest.raises(FileNotFoundError):
                await jail.read("missing")
        return jail.name

    assert state_of(asyncio.run(main())) == "missing"


def test_cancelling_ends_the_command(jail):
    async def main():
        task = asyncio.create_task(AsyncJail(jail).exec("sleep 600"))
        await asyncio.to_thread(eventually, lambda: runs(jail, "sleep"))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    eventually(lambda: not runs(jail, "sleep"))


def test_cancelling_the_start_leaves_no_jail_running(name, monkeypatch):
    cancelled = threading.Event()

    class SlowJail(Jail):
        def __init__(self, *args, **options):
            assert cancelled.wait(PATIENCE)
            super().__init__(*args, **options)

    async def main():
        task = asyncio.ensure_future(AsyncJail(name))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        cancelled.set()

    monkeypatch.setattr(stockade._aio, "Jail", SlowJail)
    asyncio.run(main())
    eventually(lambda: state_of(name) == "stopped")


def test_streams(jail):
    async def main():
        async with await AsyncJail.attach(jail.name) as attached:
            async with await attached.spawn("read line; echo $line$A", env={"A": "!"}) as process:
                process.stdin.write(b"hello\n")
                assert await process.stdout.readline() == b"hello!\n"
                assert (await process.wait()).ok
            async with await attached.spawn(["yes"]) as process:
                assert await process.stdout.readline() == b"y\n"
            assert (await process.wait()).reason == "signaled"

    asyncio.run(main())
    eventually(lambda: not runs(jail, "yes"))


def test_use_before_the_start():
    with pytest.raises(StockadeError, match="async with"):
        asyncio.run(AsyncJail().exec("true"))


def test_cancelling_one_of_two_starts_leaves_the_other_its_jail():
    async def main():
        jail = AsyncJail()
        first, second = asyncio.ensure_future(jail), asyncio.ensure_future(jail)
        await asyncio.sleep(0)
        first.cancel()
        async with await second:
            assert (await jail.exec("true")).ok

    asyncio.run(main())


def test_a_start_can_be_tried_again(tmp_path):
    async def main():
        jail = AsyncJail(uploads=tmp_path, config=tmp_path / "late.txtpb")
        with pytest.raises(StockadeError, match="late"):
            await jail
        await jail.close()
        (tmp_path / "late.txtpb").write_text('hostname: "late"')
        async with jail:
            assert (await jail.exec("uname -n")).stdout == "late\n"

    asyncio.run(main())


def test_leaving_a_process_ends_another_tasks_read(jail):
    async def main():
        async with await AsyncJail(jail).spawn(["sleep", "600"]) as process:
            reading = asyncio.create_task(process.stderr.read())
            await asyncio.sleep(0)
        assert await reading == b""

    asyncio.run(main())


def test_a_cancelled_apply_is_not_left_half_done(tmp_path):
    async def main():
        task = asyncio.create_task(AsyncJail(jail).apply())
        await asyncio.sleep(0)
        task.cancel()

    with Jail(stage=tmp_path) as jail:
        jail.exec("touch a b").check()
        asyncio.run(main())
        eventually(lambda: sorted(os.listdir(tmp_path)) == ["a", "b"])


def test_a_call_that_nobody_waits_for_closes_its_descriptors():
    fd = Call("exec").add_result_fd()
    gc.collect()
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(fd)
