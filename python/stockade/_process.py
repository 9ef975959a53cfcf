"""A command whose streams are open while it runs."""

from __future__ import annotations

import signal
import subprocess
import threading
from contextlib import suppress
from typing import IO, Self

from stockade._cli import Call, Outcome
from stockade._results import Result, parse_result


def streamed_result(status: int, report: bytes) -> Result:
    """A program that was killed wrote no report, and the jail has ended its command."""
    if status < 0 and not report:
        return Result(reason="signaled", exit_code=128 - status, signal=-status)
    return parse_result(Outcome(status, b"", b"").parse(report))


class Process:
    """A running command, with binary pipes. Leaving its `with` block kills it if it still runs.

    As with any pipe, the command waits when nobody reads its output.
    """

    def __init__(self, jail: object, call: Call, result_fd: int) -> None:
        self._jail = jail  # a temporary jail goes with its last reference
        self._call, self._result_fd = call, result_fd
        self._lock = threading.Lock()
        self._result: Result | None = None
        self._process = process = call.start(subprocess.PIPE, subprocess.PIPE, subprocess.PIPE)
        assert process.stdin and process.stdout and process.stderr
        self.stdin: IO[bytes] = process.stdin
        self.stdout: IO[bytes] = process.stdout
        self.stderr: IO[bytes] = process.stderr

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._process.wait()
        for stream in self.stdin, self.stdout, self.stderr:
            with suppress(BrokenPipeError):
                stream.close()

    def wait(self, timeout: float | None = None) -> Result:
        """The result, without the output. Raises TimeoutError if the command still runs."""
        try:
            status = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"the command still runs after {timeout} seconds") from None
        with self._lock:
            if self._result is None:
                self._result = streamed_result(status, self._call.read(self._result_fd))
                self._call.close()
            return self._result

    def poll(self) -> Result | None:
        return None if self._process.poll() is None else self.wait()

    def send_signal(self, number: int) -> None:
        """Passes on SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 or SIGALRM."""
        self._process.send_signal(number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        """Ends the command and all that it started."""
        self._process.kill()
