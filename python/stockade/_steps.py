"""One implementation of each call, for both threads and asyncio.

A call is a generator, its `Steps`, that never blocks. Instead it yields what it waits for:

- `(watched, seconds)`: poll's events by descriptor, and a timeout or None. It gets back the events
  that occurred, by descriptor.
- a function that blocks, which is a run of the program. It gets back the function's result.

`run` does the waiting with poll, and `run_async` with the event loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import select
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from functools import partial, wraps
from select import POLLIN, POLLOUT
from time import monotonic
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from stockade._cli import Cancellation
from stockade._errors import StockadeError

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")
Events = dict[int, int]
Wait = tuple[Events, float | None]
Steps = Generator[Wait | Callable[[], Any], Any, T]


def poll(watched: Events, seconds: float | None) -> Events:
    poller = select.poll()
    for fd, events in watched.items():
        poller.register(fd, events)
    return dict(poller.poll(None if seconds is None else seconds * 1000))


def _poll_unless(cancellation: Cancellation, watched: Events, seconds: float | None) -> Events:
    ready = poll(watched | {cancellation.fileno(): POLLIN}, seconds)
    if cancellation.cancelled:
        raise StockadeError("the call was cancelled")
    return ready


def run(steps: Steps[T]) -> T:
    cancellation = Cancellation.current.get()
    wait = partial(_poll_unless, cancellation) if cancellation else poll
    try:
        if cancellation and cancellation.cancelled:
            raise StockadeError("the call was cancelled")
        step = next(steps)
        while True:
            step = steps.send(wait(*step) if isinstance(step, tuple) else step())
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        steps.close()


async def _poll_async(watched: Events, seconds: float | None) -> Events:
    loop = asyncio.get_running_loop()
    woken: asyncio.Future[None] = loop.create_future()

    def wake() -> None:
        if not woken.done():
            woken.set_result(None)

    timer = None if seconds is None else loop.call_later(seconds, wake)
    try:
        for fd, events in watched.items():
            if events & POLLIN:
                loop.add_reader(fd, wake)
            if events & POLLOUT:
                loop.add_writer(fd, wake)
        await woken
    finally:
        if timer:
            timer.cancel()
        for fd, events in watched.items():
            if events & POLLIN:
                loop.remove_reader(fd)
            if events & POLLOUT:
                loop.remove_writer(fd)
    return poll(watched, 0)


async def run_async(steps: Steps[T]) -> T:
    try:
        step = next(steps)
        while True:
            waiting = _poll_async(*step) if isinstance(step, tuple) else in_thread(step)
            step = steps.send(await waiting)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        steps.close()


def blocking(method: Callable[Concatenate[S, P], Steps[T]]) -> Callable[Concatenate[S, P], T]:
    """Makes a method that runs these steps. `steps_of` gives them back."""

    @wraps(method)
    def call(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(method(self, *args, **kwargs))

    return call


def steps_of(method: Callable[P, T]) -> Callable[P, Steps[T]]:
    return cast("Callable[P, Steps[T]]", vars(method)["__wrapped__"])


def block(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Steps[T]:
    """The step of calling a function that blocks. What it raises ends the whole call."""
    result: T = yield partial(function, *args, **kwargs)
    return result


def alongside(main: Steps[T], helper: Steps[None]) -> Steps[T]:
    """Runs both until `main` ends. They may only wait for descriptors, and not for the same."""
    waits: dict[Steps[Any], tuple[Events, float | None]] = {}

    def advance(steps: Steps[Any], ready: Events | None) -> None:
        watched, seconds = cast("Wait", steps.send(ready))
        waits[steps] = watched, None if seconds is None else monotonic() + seconds

    due: dict[Steps[Any], Events | None] = {helper: None, main: None}
    try:
        while True:
            for steps, events in due.items():
                try:
                    advance(steps, events)
                except StopIteration as end:
                    if steps is main:
                        return cast("T", end.value)
                    waits.pop(steps, None)
            deadlines = [deadline for _, deadline in waits.values() if deadline is not None]
            everything = {fd: mask for watched, _ in waits.values() for fd, mask in watched.items()}
            ready = yield everything, max(min(deadlines) - monotonic(), 0) if deadlines else None
            due = {}
            for steps, (watched, deadline) in waits.items():
                events = {fd: ready[fd] for fd in watched if fd in ready}
                if events or (deadline is not None and monotonic() >= deadline):
                    due[steps] = events
    finally:
        helper.close()
        main.close()


def start_thread(function: Callable[[], T], cancellation: Cancellation | None) -> Future[T]:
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
    """Awaits a function that uses a Jail. Cancelling ends the command that it waits for."""
    cancellation = Cancellation()
    try:
        work = partial(function, *args, **kwargs)
        return await asyncio.wrap_future(start_thread(work, cancellation))
    except asyncio.CancelledError:
        cancellation.cancel()
        raise
