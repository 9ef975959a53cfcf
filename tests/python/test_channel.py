"""The frames of a file tool, from a stand-in supervisor that sends what a test says."""

import os
import socket
import struct
import threading

import pytest
from stockade import StockadeError
from stockade._connection import Connection
from stockade._file_call import call_tool
from stockade._messages import CLIENT_REPLY, FILE_REPLY
from stockade._steps import run


def frame(kind, data=b"", length=None):
    return struct.pack("=II", kind, len(data) if length is None else length) + data


def call(folder, frames, reply, **request):
    def serve():
        with listener.accept()[0] as client:
            fds = socket.recv_fds(client, 32769, 1)[1]
            for byte in frames:
                try:
                    os.write(fds[0], bytes([byte]))
                except BrokenPipeError:
                    break
            os.close(fds[0])
            client.send(b"i" + CLIENT_REPLY.encode(reply))
            finished.wait()

    finished = threading.Event()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        server = threading.Thread(target=serve)
        server.start()
        connection = Connection("stand-in", str(folder))
        try:
            return run(call_tool(connection, {"request": {"tool": "read"} | request}, (), None))
        finally:
            finished.set()
            server.join()
            connection.close()


def test_frames_may_arrive_in_pieces(tmp_path):
    frames = frame(2, b"ab") + frame(2, b"c") + frame(1, FILE_REPLY.encode({"size": 3}))
    assert call(tmp_path, frames, {"done": {}}) == {"size": 3, "data": b"abc"}


@pytest.mark.parametrize(
    ("frames", "request_", "words"),
    [
        (frame(2, length=(128 << 10) + 1), {}, "more data"),
        (frame(2, b"ab") * 2, {"max_bytes": 3}, "more data"),
        (frame(2, b"a"), {"tool": "stat"}, "more data"),
        (frame(1, length=(64 << 20) + 1), {}, "kind 1"),
        (frame(7), {}, "kind 7"),
        (frame(1, b"\xf8\x07\x01"), {}, "unknown field"),
        (frame(2, b"a"), {}, "without an answer"),
    ],
)
def test_bad_frames_are_refused(tmp_path, frames, request_, words):
    with pytest.raises(StockadeError, match=words):
        call(tmp_path, frames, {"done": {}}, **request_)


def test_the_connection_explains_a_silent_channel(tmp_path):
    with pytest.raises(StockadeError, match="the tool died"):
        call(tmp_path, b"", {"failure": {"code": "interrupted", "message": "the tool died"}})
