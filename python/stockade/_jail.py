"""A named jail: its lifetime and its commands."""

from __future__ import annotations

import os
import secrets
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from functools import cached_property
from typing import Self, Unpack

from stockade._cli import Call, Json, StrPath, flags
from stockade._errors import JailNotFoundError, StockadeError
from stockade._files import FileTools
from stockade._options import (
    CommandOptions,
    Duration,
    JailOptions,
    add_command_options,
    add_jail_options,
    duration,
    literal,
    variable_flags,
)
from stockade._process import Process
from stockade._results import JailInfo, Result, parse_info, parse_result
from stockade._staging import Diff, StageResult, parse_diff, parse_stage_result

Command = str | Sequence[StrPath]
"""A text for the shell, or a program and its arguments."""

_LONGEST_ARGUMENT = 128 * 1024 - 1  # the kernel's limit
_SCRIPT_FROM_STDIN = 'eval "$(cat)"'
_CLOSING_GRACE = "1s"
# Of the threads that open one name at once, only one may take the jail for its own.
_OPENING = [threading.Lock() for _ in range(64)]


def _renew_locks() -> None:
    """A forked child does not have the threads that hold them."""
    _OPENING[:] = [threading.Lock() for _ in _OPENING]


os.register_at_fork(after_in_child=_renew_locks)


def _opening_lock(template: str, options: JailOptions) -> threading.Lock:
    variables = sorted((options.get("vars") or {}).items())
    values = [str(value) for key, value in variables if f"{{{key}}}" in template]
    return _OPENING[hash((template, *values)) % len(_OPENING)]


def _supervisor(template: str, options: JailOptions) -> int | None:
    """Its pid, if the jail is running."""
    with Call("inspect") as call, suppress(JailNotFoundError):
        call.add(variable_flags(options))
        return parse_info(call.report(template)).pid
    return None


def _tie(name: str, owner: int) -> JailInfo:
    """Wakes a jail, and has it stop when the process `owner` ends."""
    with Call("start") as call:
        call.add(flags({"owner": owner}))
        return parse_info(call.report(literal(name)))


def _release(name: str, owner: int) -> None:
    """Stops a jail, which removes an ephemeral one. A forked child leaves its parent's alone."""
    if os.getpid() == owner:
        with Call("stop") as call, suppress(JailNotFoundError):
            call.add(flags({"grace": _CLOSING_GRACE}))
            Context().run(call.report, literal(name))  # out of reach of a task's cancellation


class Jail(FileTools):
    """A long-lived jail. Any number of threads may use one at once.

    Without a name it is temporary: close(), garbage collection and the end of this process, by
    whatever cause, each remove it, unless `detach` or `ephemeral=False` is given. With a name it is
    made if it is missing, and its files stay. If this object had to start it, close() and the end
    of this process stop it; else they leave it.

    `detach` unties the jail from this process, so that it stops when it is idle. `replace` gives
    an existing jail these options, where different ones would be an error.
    """

    _finalizer: weakref.finalize[[str, int], Jail] | None = None

    def __init__(
        self,
        name: str | None = None,
        *,
        detach: bool = False,
        replace: bool = False,
        **options: Unpack[JailOptions],
    ) -> None:
        template = f"python-{secrets.token_hex(8)}" if name is None else name
        template = literal(template) if options.get("vars") is None else template
        if name is None:
            options.setdefault("ephemeral", True)
        with _opening_lock(template, options), Call("start") as call:
            add_jail_options(call, options)
            before = None if detach or name is None else _supervisor(template, options)
            owns = not detach and before is None
            call.add(flags({"owner": os.getpid() if owns else None}))
            call.add(["--replace", "--set="] if replace else [])  # no options are an empty config
            info = parse_info(call.report(template))
            if before is not None and info.pid != before:  # replaced, or it had just stopped
                info, owns = _tie(info.name, os.getpid()), True
            self._open(info, owns)
        if owns and name is None:
            self._finalizer = weakref.finalize(self, _release, self.name, self._owner)

    def _open(self, info: JailInfo, owns: bool) -> None:
        self.name = info.name
        self.owns = owns
        """Whether close() stops the jail."""
        self.info = info
        """The jail as it was when this object was made; inspect() gives the present."""
        self._owner = os.getpid()
        self._closed = self._stopped = False
        self._closing = threading.Lock()

    @classmethod
    def attach(cls, name: str) -> Self:
        """An existing jail, which close() leaves as it is. Raises JailNotFoundError."""
        jail = cls.__new__(cls)
        with Call("inspect") as call:
            jail._open(parse_info(call.report(literal(name))), owns=False)
        return jail

    @staticmethod
    def list() -> Sequence[JailInfo]:
        """All of this user's named jails."""
        with Call("list") as call:
            return [parse_info(jail) for jail in call.report()["jails"]]

    def __repr__(self) -> str:
        return f"<Jail {self.name!r}{' closed' if self._closed else ''}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the jail if this object owns it. Any later call is an error, but for remove()."""
        with self._closing:
            was_closed, self._closed = self._closed, True
            if self._finalizer:
                self._finalizer.detach()
            if self.owns and not was_closed:
                _release(self.name, self._owner)

    def _open_name(self) -> str:
        if self._closed:  # or the call would wake a jail that nobody is going to stop
            raise StockadeError(f'the jail "{self.name}" has been closed')
        return literal(self.name)

    def _operand(self) -> str:
        """The name, for a call that wakes the jail. A jail forgets its owner when it stops."""
        name = self._open_name()
        if self._stopped and self.owns:
            _tie(self.name, self._owner)
            self._stopped = False
        return name

    def _verb(self, verb: str, *operands: StrPath, **options: object) -> Json:
        """Runs `stockade VERB --json OPTIONS NAME OPERANDS`, and returns its report."""
        with Call(verb) as call:
            call.add(flags(options))
            return call.report(self._open_name(), *(os.fspath(word) for word in operands))

    def inspect(self) -> JailInfo:
        return parse_info(self._verb("inspect"))

    def logs(self) -> str:
        """What the managed processes wrote, and stockade's notes about the jail."""
        return str(self._verb("logs")["log"])

    def diff(self, *paths: StrPath, stat: bool = False) -> Diff:
        """The staged changes, or those at or below the paths. `stat` leaves out the patch."""
        return parse_diff(self._verb("diff", *paths, stat=stat))

    def apply(self, *paths: StrPath, force: bool = False) -> StageResult:
        """Writes staged changes to the host. With `force`, the jail's version wins a conflict."""
        return parse_stage_result(self._verb("apply", *paths, force=force), "applied")

    def discard(self, *paths: StrPath) -> StageResult:
        """Drops staged changes, so that the jail sees the host's files again."""
        return parse_stage_result(self._verb("discard", *paths), "discarded")

    def stop(self, *, grace: Duration | None = None) -> None:
        """Ends every process. The next call wakes a named jail; a temporary one is gone."""
        try:
            self._verb("stop", grace=duration(grace))
        finally:
            self._stopped = not self.info.raw["ephemeral"]

    def remove(self, *, grace: Duration | None = None) -> None:
        """Stops the jail, deletes the files that stockade keeps for it, and closes this object."""
        with Call("rm") as call, suppress(JailNotFoundError):
            call.add(flags({"grace": duration(grace)}))
            call.report(literal(self.name))
        self.owns = False
        self.close()

    @cached_property
    def shell(self) -> str:
        """What runs a command that is a text: bash if the jail has it, else sh."""
        try:
            self.stat("/bin/bash")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return "/bin/sh"
        return "/bin/bash"

    def _add_command(self, call: Call, command: Command, options: CommandOptions) -> None:
        if isinstance(command, str):
            command = [self.shell, "-c", "--", command]
        if not command:
            raise ValueError("the command is empty")
        add_command_options(call, options)
        call.add(["--", self._operand(), *(os.fspath(word) for word in command)])

    def exec(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        **options: Unpack[CommandOptions],
    ) -> Result:
        """Runs a command and captures its output. What it leaves in the background lives on.

        A command's failure, a timeout too, is in the result; only stockade's own is raised.
        """
        if isinstance(command, str) and len(os.fsencode(command)) > _LONGEST_ARGUMENT:
            if input is not None or "\0" in command:
                raise ValueError("a command of over 128 KiB cannot have input, or hold a NUL")
            command, input = _SCRIPT_FROM_STDIN, os.fsencode(command)
        with Call("exec") as call:
            call.add(["--json"])
            self._add_command(call, command, options)
            outcome = call.run(input.encode() if isinstance(input, str) else input)
        return parse_result(outcome.parse(outcome.stdout))

    def _streaming_call(self, command: Command, options: CommandOptions) -> tuple[Call, int]:
        call = Call("exec")
        try:
            result_fd = call.add_result_fd()
            self._add_command(call, command, options)
        except BaseException:
            call.close()
            raise
        return call, result_fd

    def spawn(self, command: Command, **options: Unpack[CommandOptions]) -> Process:
        """Starts a command with pipes for its stdin, stdout and stderr."""
        return Process(self, *self._streaming_call(command, options))

    def exec_detached(self, command: Command, **options: Unpack[CommandOptions]) -> int:
        """Starts a managed process, whose output goes to logs(). Returns its id in inspect()."""
        # Something else may have stopped the jail, and with this process it would never idle out.
        self._stopped = not self.info.raw["ephemeral"]
        with Call("exec") as call:
            call.add(["--json", "--detach"])
            self._add_command(call, command, options)
            outcome = call.run()
        report = outcome.parse(outcome.stdout)
        if "reason" in report:
            parse_result(report).check()
        return int(report["id"])
