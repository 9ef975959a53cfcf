"""Jail for asyncio."""

from __future__ import annotations

import asyncio
import contextvars
import signal
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial, wraps
from subprocess import PIPE
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from stockade._cli import Call, Cancellation
from stockade._errors import StockadeError
from stockade._jail import Command, Jail
from stockade._options import CommandOptions, JailOptions
from stockade._process import streamed_result
from stockade._results import Result

P = ParamSpec("P")
T = TypeVar("T")


def _start_thread(function: Callable[[], T], cancellation: Cancellation | None) -> Future[T]:
    """A thread each: in a shared pool, a few long commands would hold up everything else."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        Cancellation.current.set(cancellation)
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return future


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Awaits a function that calls the program. Cancelling ends the command that it waits for."""
    cancellation = Cancellation()
    try:
        work = partial(function, *args, **kwargs)
        return await asyncio.wrap_future(_start_thread(work, cancellation))
    except asyncio.CancelledError:
        cancellation.cancel()
        raise


def _awaitable(
    method: Callable[Concatenate[Jail, P], T],
) -> Callable[Concatenate[AsyncJail, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: AsyncJail, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(method, self.sync, *args, **kwargs)

    return call


def _to_the_end(
    method: Callable[Concatenate[Jail, P], T],
) -> Callable[Concatenate[AsyncJail, P], Coroutine[Any, Any, T]]:
    """For work that must not be left half done: cancelling only ends the wait for it."""

    @wraps(method)
    async def call(self: AsyncJail, /, *args: P.args, **kwargs: P.kwargs) -> T:
        work = partial(method, self.sync, *args, **kwargs)
        return await asyncio.wrap_future(_start_thread(work, None))

    return call


def _close_unwanted(opening: Future[Jail]) -> None:
    if not opening.exception():
        _start_thread(opening.result().close, None)


class AsyncProcess:
    """As Process, with asyncio's streams."""

    def __init__(
        self, jail: Jail, call: Call, result_fd: int, process: asyncio.subprocess.Process
    ) -> None:
        self._jail = jail  # a temporary jail goes with its last reference
        self._call, self._result_fd, self._process = call, result_fd, process
        self._result: Result | None = None
        assert process.stdin and process.stdout and process.stderr
        self.stdin: asyncio.StreamWriter = process.stdin
        self.stdout: asyncio.StreamReader = process.stdout
        self.stderr: asyncio.StreamReader = process.stderr

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.kill()
        self.stdin.close()
        # wait() hangs while a pipe is full, and reading it empty would clash with another task's
        # read. asyncio has no public way to close the reading ends.
        for fd in 1, 2:
            self._process._transport.get_pipe_transport(fd).close()  # type: ignore[attr-defined]
        await self._process.wait()

    async def wait(self) -> Result:
        status = await self._process.wait()
        if self._result is None:
            self._result = streamed_result(status, self._call.read(self._result_fd))
            self._call.close()
        return self._result

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            self._process.send_signal(number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


class AsyncJail:
    """Jail, with methods to await. It starts on `async with` or `await`.

    It takes Jail's arguments, or an open Jail. Cancelling a call ends its command.
    """

    def __init__(
        self,
        name: str | Jail | None = None,
        *,
        detach: bool = False,
        replace: bool = False,
        **options: Unpack[JailOptions],
    ) -> None:
        self._opening: Future[Jail] | None = None
        self._waiting = 0
        self._jail: Jail | None = None
        if not isinstance(name, Jail):
            self._make = partial(Jail, name, detach=detach, replace=replace, **options)
        elif options or detach or replace:
            raise TypeError("a Jail that is open takes no options")
        else:
            self._jail = name

    @classmethod
    async def attach(cls, name: str) -> Self:
        return cls(await in_thread(Jail.attach, name))

    @property
    def sync(self) -> Jail:
        """The same jail, with methods that block."""
        if not self._jail:
            raise StockadeError("an AsyncJail starts on `async with` or `await`")
        return self._jail

    @property
    def name(self) -> str:
        return self.sync.name

    async def __aenter__(self) -> Self:
        if not self._jail:
            opening = self._opening = self._opening or _start_thread(self._make, None)
            self._waiting += 1
            try:
                self._jail = await asyncio.wrap_future(opening)
            finally:
                self._waiting -= 1
                if not self._jail and not self._waiting:
                    self._opening = None
                    opening.add_done_callback(_close_unwanted)
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """It goes on to the end even if the task is cancelled."""
        if self._jail:
            await asyncio.wrap_future(_start_thread(self._jail.close, None))

    async def spawn(self, command: Command, **options: Unpack[CommandOptions]) -> AsyncProcess:
        call, result_fd = await in_thread(self.sync._streaming_call, command, options)
        try:
            process = await asyncio.create_subprocess_exec(
                *call.argv(), stdin=PIPE, stdout=PIPE, stderr=PIPE, **call.spawn_options()
            )
        except BaseException as error:
            call.close()
            if isinstance(error, OSError):
                raise StockadeError(f"cannot run stockade: {error.strerror}") from error
            raise
        return AsyncProcess(self.sync, call, result_fd, process)

    exec = _awaitable(Jail.exec)
    exec_detached = _awaitable(Jail.exec_detached)
    inspect = _awaitable(Jail.inspect)
    logs = _awaitable(Jail.logs)
    diff = _awaitable(Jail.diff)
    apply = _to_the_end(Jail.apply)
    discard = _to_the_end(Jail.discard)
    stop = _to_the_end(Jail.stop)
    remove = _to_the_end(Jail.remove)
    read = _awaitable(Jail.read)
    read_bytes = _awaitable(Jail.read_bytes)
    read_text = _awaitable(Jail.read_text)
    write = _awaitable(Jail.write)
    edit = _awaitable(Jail.edit)
    stat = _awaitable(Jail.stat)
    mkdir = _awaitable(Jail.mkdir)
    rm = _awaitable(Jail.rm)
    ls = _awaitable(Jail.ls)
    glob = _awaitable(Jail.glob)
    grep = _awaitable(Jail.grep)
