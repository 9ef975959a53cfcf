"""Commands whose streams are open while they run, for asyncio."""

from __future__ import annotations

import asyncio
import signal
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Self

from stockade._errors import StockadeError
from stockade._relay import DETACHED, INPUT_SECONDS, UNSENT, Relay
from stockade._results import Result
from stockade._steps import run_async

# The event loop holds its tasks weakly.
_RELAYS: set[asyncio.Task[Result]] = set()


def _forget(task: asyncio.Task[Result]) -> None:
    _RELAYS.discard(task)
    if not task.cancelled():
        task.exception()  # wait() raises it; without a wait() it is not worth a line in the log


class _AsyncStreams:
    stdin: asyncio.StreamWriter

    def __init__(self, jail: object, relay: Relay) -> None:
        self._jail = jail  # a temporary jail goes with its last reference
        self._send_signal = relay.send_signal
        self._transports: list[asyncio.BaseTransport] = []
        self.stdout, self.stderr = asyncio.StreamReader(), asyncio.StreamReader()
        self._outcome = asyncio.create_task(run_async(relay.steps()))
        _RELAYS.add(self._outcome)
        self._outcome.add_done_callback(_forget)

    @classmethod
    async def _open(cls, jail: object, relay: Relay) -> Self:
        loop, self = asyncio.get_running_loop(), cls(jail, relay)
        stdin, *outputs = relay.hand_over()
        try:
            for reader, pipe in zip((self.stdout, self.stderr), outputs, strict=True):
                protocol = partial(asyncio.StreamReaderProtocol, reader)
                self._transports.append((await loop.connect_read_pipe(protocol, pipe))[0])
            writing = asyncio.StreamReaderProtocol(asyncio.StreamReader())
            transport, _ = await loop.connect_write_pipe(lambda: writing, stdin)
        except BaseException:
            self._send_signal(signal.SIGKILL)
            for opened in self._transports:
                opened.close()
            for pipe in stdin, *outputs[len(self._transports) :]:
                pipe.close()
            raise
        self.stdin = asyncio.StreamWriter(transport, writing, None, loop)
        return self

    async def __aenter__(self) -> Self:
        return self

    async def _close(self) -> None:
        self._send_signal(signal.SIGKILL)
        try:
            await asyncio.wait([self._outcome])
        finally:
            self.stdin.close()
            for transport in self._transports:
                transport.close()

    async def wait(self) -> Result:
        """The result, without the output. Cancelling ends only the wait."""
        return await asyncio.shield(self._outcome)


class AsyncProcess(_AsyncStreams):
    """As Process, with asyncio's streams."""

    async def __aexit__(self, *_: object) -> None:
        await self._close()

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            self._send_signal(number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


class AsyncAttachment(_AsyncStreams):
    """As Attachment, with asyncio's streams."""

    _detached = False

    def __init__(self, jail: object, relay: Relay) -> None:
        super().__init__(jail, relay)
        # Garbage collection must not close the process's stdin.
        self._outcome.add_done_callback(lambda _: self)
        self._relay = relay

    async def __aexit__(self, kind: object, *_: object) -> None:
        with suppress(*[StockadeError] if kind else []):  # the block's own error matters more
            await self.close()

    async def _flush(self) -> bool:
        """As Attachment's. drain() would not do: it returns while some input is still here."""
        before, deadline = 0, 0.0
        while size := self.stdin.transport.get_write_buffer_size():
            if size != before:
                before, deadline = size, monotonic() + INPUT_SECONDS
            elif monotonic() > deadline:
                return False
            await asyncio.sleep(0.005)
        await asyncio.sleep(0)  # a stdin that was closed just now closes its pipe in this turn
        return True

    async def close(self) -> None:
        is_first = not self._detached
        try:
            flushed = await self._flush()
        finally:
            self._detached |= not self._outcome.done()
            await self._close()
        if is_first and (not flushed or self._relay.left_input):
            raise StockadeError(UNSENT)

    async def wait(self) -> Result:
        if self._detached:
            raise StockadeError(DETACHED)
        return await super().wait()
