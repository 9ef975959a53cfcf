"""Finds the stockade program and runs it."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import threading
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

from stockade import _memfd
from stockade._errors import StockadeError, failure

Json = dict[str, Any]
StrPath = str | os.PathLike[str]

_EXIT_PATH_FAILED = 1
_BUNDLED = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "stockade")


def binary_path() -> str:
    """The program in use: $STOCKADE_BINARY, else the package's own, else the one on PATH."""
    path = os.environ.get("STOCKADE_BINARY") or (
        _BUNDLED if os.path.exists(_BUNDLED) else shutil.which("stockade")
    )
    if not path:
        raise StockadeError("there is no stockade program in this package or on PATH")
    return path


def flags(options: Mapping[str, object]) -> list[str]:
    """Command-line options. None and False are left out, and a list repeats its option."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is True:
                words.append(flag)
            elif item is not None and item is not False:
                text = os.fspath(item) if isinstance(item, os.PathLike) else item
                words.append(f"{flag}={text}")  # so that a value never becomes an operand
    return words


class Cancellation:
    """Lets one thread end the calls that another makes for it."""

    current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)

    def __init__(self) -> None:
        self.cancelled = False
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._pipe: tuple[int, ...] = ()

    def __del__(self) -> None:
        for fd in self._pipe:
            os.close(fd)

    def watch(self, process: subprocess.Popen[bytes]) -> None:
        with self._lock:
            self._process = process
            if self.cancelled:
                process.kill()

    def fileno(self) -> int:
        """A descriptor that is readable once cancel() has been called."""
        with self._lock:
            if not self._pipe:
                self._pipe = os.pipe()
                if self.cancelled:
                    os.write(self._pipe[1], b"x")
            return self._pipe[0]

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            if self._process:
                self._process.kill()
            if self._pipe:
                os.write(self._pipe[1], b"x")


@dataclass(frozen=True, slots=True)
class Outcome:
    status: int
    stdout: bytes
    stderr: bytes

    def parse(self, report: bytes) -> Json:
        """The program's JSON report. Without one, raises what went wrong instead."""
        try:
            data: Json = json.loads(report)
        except ValueError:
            message = self.stderr.decode(errors="replace").strip().removeprefix("stockade: ")
            raise StockadeError(message or f"stockade ended with status {self.status}") from None
        return data


class Call:
    """One run of the program, with the nameless in-memory files that it reads and writes.

    They keep secrets out of argv and off the disk, and unlike pipes they never fill up.
    """

    def __init__(self, verb: str) -> None:
        self._words = verb.split()
        self._opened: list[int] = []
        self._passed: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()  # one that was made for a task that has been cancelled since

    def close(self) -> None:
        while self._opened:
            os.close(self._opened.pop())

    def add(self, words: Iterable[str]) -> None:
        self._words += words

    def add_file(self, option: str, content: bytes) -> None:
        self._passed.append(self._memory_file(content))
        self.add([option, f"/dev/fd/{self._passed[-1]}"])

    def add_result_fd(self) -> int:
        self._passed.append(self._memory_file())
        self.add(["--result-fd", str(self._passed[-1])])
        return self._passed[-1]

    def _memory_file(self, content: bytes = b"") -> int:
        self._opened.append(_memfd.create("stockade"))
        while self._opened[-1] <= 2:  # the caller closed its stdio, and the child's goes there
            self._opened.append(os.dup(self._opened[-1]))
        fd, written = self._opened[-1], 0
        while written < len(content):
            written += os.pwrite(fd, memoryview(content)[written:], written)
        return fd

    @staticmethod
    def read(fd: int) -> bytes:
        with open(fd, "rb", buffering=0, closefd=False) as file:
            file.seek(0)
            return file.readall()

    def argv(self) -> list[str]:
        return [binary_path(), *self._words]

    def spawn_options(self) -> dict[str, Any]:
        # In a session of its own it leaves the terminal alone, and Ctrl-C is Python's to handle.
        return {"pass_fds": self._passed, "start_new_session": True}

    def start(self, stdin: int, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
        argv = self.argv()
        try:
            process = subprocess.Popen(
                argv, stdin=stdin, stdout=stdout, stderr=stderr, **self.spawn_options()
            )
        except OSError as error:
            raise StockadeError(f"cannot run {argv[0]}: {error.strerror}") from error
        if cancellation := Cancellation.current.get():
            cancellation.watch(process)
        return process

    def run(self, stdin: bytes | None = None) -> Outcome:
        source = subprocess.DEVNULL if stdin is None else self._memory_file(stdin)
        stdout, stderr = self._memory_file(), self._memory_file()
        process = self.start(source, stdout, stderr)
        try:
            status = process.wait()
        except BaseException:
            process.kill()  # the jail then ends what this call started
            process.wait()
            raise
        return Outcome(status, self.read(stdout), self.read(stderr))

    def report(self, *operands: str) -> Json:
        """Runs a verb with --json. Raises stockade's own failure, which a conflict is not."""
        self.add(["--json", "--", *operands])
        outcome = self.run()
        data = outcome.parse(outcome.stdout)
        if data.get("error") and outcome.status != _EXIT_PATH_FAILED:
            raise failure(data)
        return data
