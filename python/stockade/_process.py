"""Commands whose streams are open while they run, for code that blocks."""

from __future__ import annotations

import io
import os
import signal
from contextlib import suppress
from select import POLLOUT
from typing import IO, Self

from stockade._errors import StockadeError
from stockade._relay import DETACHED, INPUT_SECONDS, UNSENT, Relay
from stockade._results import Result
from stockade._steps import Steps, T, poll, run, start_thread


def run_without_sigpipe(steps: Steps[T]) -> T:
    """For a thread of our own that writes to the caller's pipe, which the caller may close."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    return run(steps)


class _Streams:
    def __init__(self, jail: object, relay: Relay) -> None:
        self._jail = jail  # a temporary jail goes with its last reference
        self._pid = os.getpid()
        self._send_signal = relay.send_signal
        stdin, stdout, stderr = relay.hand_over()
        self.stdin: IO[bytes] = io.BufferedWriter(stdin)
        self.stdout: IO[bytes] = io.BufferedReader(stdout)
        self.stderr: IO[bytes] = io.BufferedReader(stderr)
        steps = relay.steps()
        self._outcome = start_thread(lambda: run_without_sigpipe(steps), None)

    def __enter__(self) -> Self:
        return self

    def _close(self) -> None:
        self._send_signal(signal.SIGKILL)
        if self._pid == os.getpid():  # a forked child does not have the thread
            self._outcome.exception()
        for stream in self.stdin, self.stdout, self.stderr:
            with suppress(BrokenPipeError):
                stream.close()

    def wait(self, timeout: float | None = None) -> Result:
        """The result, without the output. Raises TimeoutError if the command still runs."""
        if self._pid != os.getpid() and not self._outcome.done():
            raise StockadeError("only the process that started a command can wait for it")
        try:
            return self._outcome.result(timeout)
        except TimeoutError:
            raise TimeoutError(f"the command still runs after {timeout} seconds") from None

    def poll(self) -> Result | None:
        return self.wait() if self._outcome.done() else None


class Process(_Streams):
    """A running command, with binary pipes. Leaving its `with` block kills it if it still runs.

    As with any pipe, the command waits when nobody reads its output.
    """

    def __exit__(self, *_: object) -> None:
        self._close()

    def send_signal(self, number: int) -> None:
        """Passes on SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 or SIGALRM."""
        self._send_signal(number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        """Ends the command and all that it started."""
        self.send_signal(signal.SIGKILL)


class Attachment(_Streams):
    """A managed process's kept output, and then its live streams. Leaving does not affect it.

    Closing `stdin` closes the process's. The process never waits for its output to be read: what
    is overwritten meanwhile is noted on `stderr`, and makes the result `truncated`.
    """

    def __init__(self, jail: object, relay: Relay) -> None:
        super().__init__(jail, relay)
        # Garbage collection must not close the process's stdin.
        self._outcome.add_done_callback(lambda _: self)
        self._relay, self._detached = relay, False

    def __exit__(self, kind: object, *_: object) -> None:
        with suppress(*[StockadeError] if kind else []):  # the block's own error matters more
            self.close()

    def _flush(self) -> bool:
        """Returns False if the process has stopped reading, and some input is still here."""
        if self.stdin.closed:
            return True
        os.set_blocking(self.stdin.fileno(), False)
        with suppress(BrokenPipeError):
            while True:
                with suppress(BlockingIOError):
                    self.stdin.flush()
                    break
                if not poll({self.stdin.fileno(): POLLOUT}, INPUT_SECONDS):
                    return False
        return True

    def close(self) -> None:
        """Passes on what was written to `stdin`, and leaves. Raises if some had to be dropped."""
        is_first = not self._detached
        flushed = self._flush()
        self._detached |= not self._outcome.done()
        self._close()
        if is_first and (not flushed or self._relay.left_input):
            raise StockadeError(UNSENT)

    def wait(self, timeout: float | None = None) -> Result:
        if self._detached:
            raise StockadeError(DETACHED)
        return super().wait(timeout)
