"""One call of a file tool over the protocol. The frames come from the jail, so each is bounded."""

from __future__ import annotations

import _socket
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from select import POLLIN, POLLOUT
from time import monotonic

from stockade._codec import MalformedError, Message
from stockade._connection import Connection, NotServedError, unreadable
from stockade._errors import StockadeError
from stockade._messages import CLIENT_REQUEST, FILE_REPLY
from stockade._steps import Steps

CHANGING_TOOLS = frozenset({"write", "edit", "mkdir", "rm"})
Sink = Callable[[bytes], Steps[None]]

_HEADER = struct.Struct("=II")
_MESSAGE, _DATA, _END = 1, 2, 3
_MOST_DATA, _MOST_MESSAGE = 128 << 10, 64 << 20
_RECEIVE_SIZE = 120 << 10  # malloc maps anything much larger, which costs more than a small call
_SEND_FLAGS = _socket.MSG_DONTWAIT | _socket.MSG_NOSIGNAL


def _frames(texts: Sequence[bytes]) -> Iterator[bytes]:
    end = _HEADER.pack(_END, 0)
    for text in texts:
        view, start = memoryview(text), 0
        while len(view) - start > _MOST_DATA:
            yield _HEADER.pack(_DATA, _MOST_DATA) + view[start : start + _MOST_DATA]
            start += _MOST_DATA
        yield _HEADER.pack(_DATA, len(view) - start) + view[start:] + end if view else end


class _Channel:
    """Our end of the socket pair, and what has come from it."""

    __slots__ = ("_frames", "_partial", "_room", "content", "is_open", "reply", "socket", "unsent")

    def __init__(self, socket: _socket.socket, texts: Sequence[bytes], room: int) -> None:
        self.socket, self._room = socket, room
        self._frames = _frames(texts) if texts else None
        self.unsent = next(self._frames) if self._frames else b""
        self._partial = bytearray()
        self.content: list[bytes] = []
        self.reply: Message | None = None
        self.is_open = True

    def send(self) -> None:
        assert self._frames
        try:
            # A bounded turn, so that a large write leaves room for an event loop's other tasks.
            for _ in range(8):
                sent = self.socket.send(self.unsent, _SEND_FLAGS)
                self.unsent = self.unsent[sent:] or next(self._frames, b"")
                if not self.unsent:
                    return
        except BlockingIOError:
            pass
        except (BrokenPipeError, ConnectionResetError):
            self.unsent = b""  # a tool that stops listening has left a reply that says why

    def receive(self) -> bool:
        """Returns whether anything came."""
        try:
            data = self.socket.recv(_RECEIVE_SIZE, _socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except ConnectionResetError:
            return True  # it comes ahead of the frames that are waiting
        if not data:
            self.is_open = False
            return False
        if partial := self._partial:
            partial += data
            if len(partial) < 8 or len(partial) < 8 + self._check(*_HEADER.unpack_from(partial)):
                return True
            data = bytes(partial)
            partial.clear()
        at, size = 0, len(data)
        while size - at >= 8:
            kind, length = _HEADER.unpack_from(data, at)
            end = at + 8 + self._check(kind, length)
            if end > size:
                break
            if kind == _MESSAGE:
                self.reply = FILE_REPLY.decode(data[at + 8 : end])
                return True
            self._room -= length
            self.content.append(data[at + 8 : end])
            at = end
        partial += data[at:]
        return True

    def _check(self, kind: int, length: int) -> int:
        if kind == _DATA:
            if length > _MOST_DATA or length > self._room:
                raise MalformedError("it holds more data than was asked for")
        elif kind != _MESSAGE or length > _MOST_MESSAGE:
            raise MalformedError(f"it has a frame of kind {kind} and {length} bytes")
        return length


def call_tool(
    connection: Connection, call: Message, texts: Sequence[bytes], sink: Sink | None
) -> Steps[Message]:
    """Returns the FileReply. A read's bytes go to `sink`, or else into the reply, as `data`."""
    request = call["request"]
    tool = request["tool"]
    ours, theirs = _socket.socketpair()
    try:
        try:
            if theirs.timeout is not None:  # socket.setdefaulttimeout() applies to these too
                theirs.setblocking(True)
                ours.setblocking(False)
            connection.request(CLIENT_REQUEST.encode({"file": call}), (theirs.fileno(),))
        finally:
            theirs.close()
        channel = _Channel(ours, texts, request.get("max_bytes", 1 << 64) if tool == "read" else 0)
        is_over = yield from _transfer(connection, channel, sink)
    except MalformedError as error:
        raise unreadable("the file tool", error) from None
    finally:
        ours.close()
    if not is_over:
        if tool in CHANGING_TOOLS:
            yield from _await_done(connection)
        else:
            connection.awaits_done = True
    assert channel.reply is not None
    channel.reply["data"] = b"".join(channel.content)
    return channel.reply


def _transfer(connection: Connection, channel: _Channel, sink: Sink | None) -> Steps[bool]:
    """Goes on until the channel has its reply. Returns whether the request has ended too."""
    fd, is_over = channel.socket.fileno(), False
    failure: Exception | None = None
    if channel.unsent:
        channel.send()
    while channel.reply is None:
        if is_over:  # the tool has written all that it ever will
            if not channel.receive():
                raise failure or StockadeError("the file tool ended without an answer")
        else:
            watched = {connection.fd: POLLIN}
            if channel.is_open:
                watched[fd] = POLLIN | POLLOUT if channel.unsent else POLLIN
            if fd in (yield from connection.wait(watched)):
                if channel.unsent:
                    channel.send()
                channel.receive()
                connection.heard_at = monotonic()
            else:
                is_over, failure = _hear(connection)
        if sink and channel.content:
            yield from sink(b"".join(channel.content))
            channel.content.clear()
            connection.heard_at = monotonic()
    return is_over


def _hear(connection: Connection) -> tuple[bool, Exception | None]:
    """Whether the request has ended, and why if it failed. A reply on the channel still counts."""
    try:
        reply = connection.receive()
    except (StockadeError, NotServedError) as error:
        connection.close()
        return True, error
    if reply and reply[0] not in {"accepted", "done"}:
        raise connection.unexpected(reply[0])
    return reply is not None and reply[0] == "done", None


def _await_done(connection: Connection) -> Steps[None]:
    """The change has been made, so a failure from here on is not the call's."""
    with suppress(StockadeError, NotServedError):
        while (yield from connection.reply("accepted", "done"))[0] != "done":
            pass
        return
    connection.close()
