"""A Jail's way to its supervisor: when to use the socket, and a few connections to use again."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from select import POLLIN
from time import monotonic
from typing import Any, TypeVar

from stockade import _connection
from stockade._cli import Call
from stockade._connection import Connection, NotServedError, ProgramOnlyError, UnreadError
from stockade._errors import JailUnresponsiveError, StockadeError
from stockade._options import literal
from stockade._results import JailInfo
from stockade._steps import Steps, block

T = TypeVar("T")

MOST_IDLE = 4
_MOST_IN_PROCESS = 64  # a program with a thousand jails must not run out of descriptors
_MOST_TRIES = 20
_DONE_SECONDS = 0.05
_BACKLOG_SECONDS = 0.01


def read_umask() -> int | None:
    """os.umask() would change it for a moment, under the other threads."""
    try:
        fd = os.open("/proc/self/status", os.O_RDONLY)
    except OSError:
        return None
    try:
        _, found, rest = os.read(fd, 256).partition(b"\nUmask:\t")
    finally:
        os.close(fd)
    return int(rest[:4], 8) if found else None


class Link:
    """Any number of threads and tasks may use one at once.

    A wrapper in $STOCKADE_BINARY may run the jail as another user or on another machine, where its
    folder means something else. So the socket is used only after the process behind it has once
    been the one that the program reported.
    """

    def __init__(self, info: JailInfo) -> None:
        self._name, self._folder, self._reported_pid = info.name, info.folder, info.pid
        self._trusted = self._closed = False
        self._program_only_pid: int | None = None
        self._pass_env: tuple[int, list[str] | None] = 0, None
        self._idle: list[Connection] = []

    def use(self, exchange: Callable[..., Steps[T]], *args: Any) -> Steps[T | None]:
        """Runs `exchange(connection, *args)`. None means that the program must make the call."""
        for _ in range(_MOST_TRIES):
            try:
                connection = self._idle.pop()
            except IndexError:
                if not (opened := (yield from self._open())):
                    return None
                connection = opened
            try:
                if connection.closed or (
                    connection.awaits_done and not (yield from _read_done(connection))
                ):
                    raise UnreadError
                result = yield from exchange(connection, *args)
            except UnreadError:
                connection.close()
            except NotServedError as error:
                connection.close()
                if isinstance(error, ProgramOnlyError):
                    self._program_only_pid = connection.pid
                return None
            except BaseException:
                connection.close()
                raise
            else:
                if not connection.is_held:
                    self.keep(connection)
                return result
        return None

    def keep(self, connection: Connection) -> None:
        """Takes back a connection whose request is over."""
        connection.is_held = False
        self._pass_env = connection.pid, connection.pass_env
        if len(self._idle) >= MOST_IDLE or len(_connection.open_connections) > _MOST_IN_PROCESS:
            connection.close()
        elif not connection.closed:
            self._idle.append(connection)
            if self._closed:
                self.close()

    def close(self) -> None:
        self._closed = True
        try:
            while True:
                self._idle.pop().close()
        except IndexError:
            pass

    def _connect(self) -> Steps[Connection | None]:
        deadline = monotonic() + _connection.QUIET + _connection.PATIENCE
        while monotonic() < deadline:
            try:
                return Connection(self._name, self._folder)
            except OSError as error:
                if error.errno != errno.EAGAIN or not self._trusted:
                    return None
            yield {}, _BACKLOG_SECONDS
        raise JailUnresponsiveError(f'the jail "{self._name}" does not answer')

    def _open(self) -> Steps[Connection | None]:
        connection = (yield from self._connect()) if self._folder else None
        if not connection:
            return None
        if connection.uid != os.geteuid() or connection.pid == self._program_only_pid:
            connection.close()
            return None
        if not self._trusted and connection.pid != self._reported_pid:
            self._reported_pid = yield from block(self._ask_for_pid)  # it may have been woken
            if connection.pid != self._reported_pid:
                self._program_only_pid = connection.pid
                connection.close()
                return None
        self._trusted = True
        pid, names = self._pass_env
        connection.pass_env = names if pid == connection.pid else None
        return connection

    def _ask_for_pid(self) -> int | None:
        with Call("inspect") as call:
            try:
                pid: int | None = call.report(literal(self._name)).get("pid")
            except StockadeError:
                return None  # the call itself goes to the program, which says what is wrong
        return pid


def _read_done(connection: Connection) -> Steps[bool]:
    """Finishes the connection's last request. It does not wait long: the jail may be paused."""
    connection.awaits_done = False
    try:
        reply = connection.receive()
        if not reply:
            yield {connection.fd: POLLIN}, _DONE_SECONDS
            reply = connection.receive()
    except (StockadeError, NotServedError):
        return False
    return reply is not None and reply[0] == "done"
