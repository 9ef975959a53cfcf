"""Jail's commands and processes. Each call uses the socket if it can, and else the program."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from signal import SIGKILL
from typing import Unpack

from stockade._cli import Call, Json, StrPath
from stockade._codec import Message
from stockade._connection import Connection
from stockade._errors import JailNotRunningError, ProcessNotFoundError, StockadeError
from stockade._exec import Order, capture, detach, make_order
from stockade._files import FileTools
from stockade._options import (
    LONGEST_ARGUMENT,
    CommandOptions,
    add_command_options,
    check_keys,
    literal,
)
from stockade._process import Attachment, Process
from stockade._relay import Relay
from stockade._results import ManagedProcess, Result, from_json, parse_result
from stockade._steps import Steps, block, blocking, run, steps_of

Command = str | Sequence[StrPath]
"""A text for the shell, or a program and its arguments."""

_SCRIPT_FROM_STDIN = 'eval "$(cat)"'


def _check_id(id: int) -> None:
    if type(id) is not int:
        raise TypeError(f"a process's id is a number, not {id!r}")
    if not 0 < id < 1 << 32:
        raise ProcessNotFoundError(f"there is no process {id}")


def _parse_process(info: Message) -> ManagedProcess:
    running = "reason" not in info
    return ManagedProcess(
        id=info["id"],
        pid=info.get("pid"),
        command=info.get("argv", []),
        running=running,
        reason=info.get("reason"),
        exit_code=None if running else info.get("exit_code", 0),
        managed=info.get("mode", "detached") == "detached",
        stdin=info.get("stdin_open", False),
        terminal=info.get("terminal", False),
    )


class Commands(FileTools):
    _shell: str | None = None

    def _verb(self, verb: str, *operands: StrPath, **options: object) -> Json:
        raise NotImplementedError

    def _check_open(self) -> None:
        raise NotImplementedError

    def _renew_ownership(self) -> Steps[None]:
        raise NotImplementedError

    @property
    def shell(self) -> str:
        """What runs a command that is a text: bash if the jail has it, else sh."""
        return self._shell or run(self._find_shell())

    @shell.setter
    def shell(self, path: str) -> None:
        self._shell = path

    def _find_shell(self) -> Steps[str]:
        try:
            yield from steps_of(FileTools.stat)(self, "/bin/bash")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            self._shell = "/bin/sh"
        else:
            self._shell = "/bin/bash"
        return self._shell

    def _order(
        self, command: Command, options: CommandOptions
    ) -> Steps[tuple[list[str], Order | None]]:
        """The command's words, and the same for the protocol unless the program must run it."""
        if isinstance(command, str):
            command = [self._shell or (yield from self._find_shell()), "-c", "--", command]
        if not command:
            raise ValueError("the command is empty")
        if options:
            check_keys(options, CommandOptions)
        argv = [os.fspath(word) for word in command]
        order = make_order(argv, options)
        if self._is_stopped_or_closed:
            yield from self._prepare()
        return argv, order

    def _add_command(self, call: Call, argv: list[str], options: CommandOptions) -> None:
        add_command_options(call, options)
        call.add(["--", literal(self.name), *argv])

    def _exec_by_program(
        self, switches: list[str], argv: list[str], options: CommandOptions, data: bytes | None
    ) -> Json:
        with Call("exec") as call:
            call.add(["--json", *switches])
            self._add_command(call, argv, options)
            outcome = call.run(data)
        return outcome.parse(outcome.stdout)

    @blocking
    def exec(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        **options: Unpack[CommandOptions],
    ) -> Steps[Result]:
        """Runs a command and captures its output. What it leaves in the background lives on.

        A command's failure, a timeout too, is in the result; only stockade's own is raised.
        """
        if isinstance(command, str) and len(os.fsencode(command)) > LONGEST_ARGUMENT:
            if input is not None or "\0" in command:
                raise ValueError("a command of over 128 KiB cannot have input, or hold a NUL")
            command, input = _SCRIPT_FROM_STDIN, os.fsencode(command)
        data = input.encode() if isinstance(input, str) else input
        argv, order = yield from self._order(command, options)
        if order and (result := (yield from self._link.use(capture, order, data))):
            return result
        return parse_result((yield from block(self._exec_by_program, [], argv, options, data)))

    def _spawn(self, command: Command, options: CommandOptions) -> Steps[Relay]:
        argv, order = yield from self._order(command, options)
        relay = Relay()
        try:
            try:
                if order and (yield from self._link.use(relay.start_command, self._link, order)):
                    return relay
            except StockadeError as error:
                relay.fail(error)
                return relay
            call = Call("exec")
            result_fd = call.add_result_fd()
            self._add_command(call, argv, options)
            relay.start_program(call, result_fd)
        except BaseException:
            relay.close()
            raise
        return relay

    def spawn(self, command: Command, **options: Unpack[CommandOptions]) -> Process:
        """Starts a command with pipes for its stdin, stdout and stderr."""
        return Process(self, run(self._spawn(command, options)))

    @blocking
    def exec_detached(
        self,
        command: Command,
        *,
        stdin: bool = False,
        terminal: bool = False,
        **options: Unpack[CommandOptions],
    ) -> Steps[int]:
        """Starts a managed process, whose output goes to logs(), and returns its id.

        With `stdin` it takes input from attach_process(). With `terminal` it runs on a pty.
        """
        argv, order = yield from self._order(command, options)
        yield from self._renew_ownership()
        stdio = ("terminal",) * 3 if terminal else ("pipe" if stdin else "null", "pipe", "stdout")
        if order and order.output_limit is None:
            id = yield from self._link.use(detach, order, stdio)
            if id is not None:
                return id
        switches = ["--detach", *["-i"] * bool(stdin), *["-t"] * bool(terminal)]
        report = yield from block(self._exec_by_program, switches, argv, options, None)
        if "reason" in report:
            parse_result(report).check()
        return int(report["id"])

    def _ask(self, request: Message, expected: str = "done") -> Steps[Message | None]:
        """Makes a request that does not wake the jail. None leaves it to the program."""
        self._check_open()
        return (yield from self._link.use(Connection.ask, request, expected))

    @blocking
    def processes(self) -> Steps[Sequence[ManagedProcess]]:
        """The running commands, and the managed processes that ended last; the oldest first."""
        status = yield from self._ask({"inspect": {"all_processes": True}}, "status")
        if status is not None:
            return [_parse_process(info) for info in status.get("processes", ())]
        report = yield from block(self._verb, "ps")
        return [from_json(ManagedProcess, item) for item in report["processes"]]

    def _attach_process(self, id: int) -> Steps[Relay]:
        _check_id(id)
        self._check_open()
        relay = Relay()
        try:
            if (yield from self._link.use(relay.start_attachment, self._link, {"id": id})):
                return relay
            # The program would report these only at its end.
            processes = yield from steps_of(Commands.processes)(self)
            if all(process.id != id for process in processes):
                if (yield from block(self._verb, "inspect"))["state"] == "stopped":
                    raise JailNotRunningError(f'the jail "{self.name}" is not running')
                raise ProcessNotFoundError(f"there is no process {id}")
            call = Call("attach")
            call.add(["--", literal(self.name), str(id)])
            relay.start_attach_program(call, partial(self._result_of, id))
        except BaseException:
            relay.close()
            raise
        return relay

    def _result_of(self, id: int) -> Result:
        """`stockade attach` reports only a status, which may as well be its own."""
        for process in self.processes():
            if process.id == id and process.reason and process.exit_code is not None:
                signal = process.exit_code - 128 if process.reason == "signaled" else None
                return Result(process.reason, process.exit_code, signal)
        raise StockadeError(f"the connection to process {id} was lost")

    def attach_process(self, id: int) -> Attachment:
        """Connects to the streams of a managed process, which may have ended."""
        return Attachment(self, run(self._attach_process(id)))

    @blocking
    def kill(self, id: int, signal: int = SIGKILL) -> Steps[None]:
        """Signals a command and all that it started. It does not wait for them to end."""
        _check_id(id)
        if not isinstance(signal, int) or not 1 <= signal <= 64:
            raise ValueError(f"{signal!r} is not a signal's number")
        if (yield from self._ask({"kill": {"id": id, "signal": int(signal)}})) is None:
            yield from block(self._verb, "kill", str(id), signal=int(signal))

    @blocking
    def pause(self) -> Steps[None]:
        """Freezes every process, with its timeout. Until resume(), commands and files fail."""
        if (yield from self._ask({"pause": {}})) is None:
            yield from block(self._verb, "pause")

    @blocking
    def resume(self) -> Steps[None]:
        if (yield from self._ask({"resume": {}})) is None:
            yield from block(self._verb, "resume")
