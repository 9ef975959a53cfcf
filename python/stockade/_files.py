"""Jail's file tools. Paths are the jail's, and a relative one starts at the workspace."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Unpack

from stockade._cli import Cancellation, Json, StrPath
from stockade._connection import not_inherited
from stockade._errors import StockadeError, failure, file_error
from stockade._exec import open_pipe
from stockade._file_call import call_tool
from stockade._file_request import file_call, run_program
from stockade._link import Link
from stockade._options import SearchOptions, Size, as_list, search_fields
from stockade._process import run_without_sigpipe
from stockade._relay import write_all
from stockade._results import (
    Entry,
    FileContent,
    FileType,
    Found,
    Match,
    parse_entry,
    parse_found,
    parse_match,
)
from stockade._steps import Steps, block, blocking, start_thread


def _encode(data: str | bytes) -> bytes:
    if isinstance(data, bytes):
        return data
    return data.encode() if isinstance(data, str) else bytes(memoryview(data))


class FileTools:
    """Each method raises FileError when its tool fails."""

    name: str
    _link: Link
    _is_stopped_or_closed: bool
    """By this object. A call then needs _prepare() first."""

    def _prepare(self) -> Steps[None]:
        raise NotImplementedError

    def _tool(
        self,
        tool: str,
        path: StrPath,
        options: Json,
        texts: Sequence[bytes] = (),
        sink: io.FileIO | None = None,
    ) -> Steps[Json]:
        """Returns the tool's reply. `options` have the names of a FileRequest's fields."""
        path = os.fspath(path)
        if "\0" in path or "\0" in options.get("pattern", ""):
            raise file_error("invalid_path", "a path or pattern cannot hold a NUL", None)
        if self._is_stopped_or_closed:
            yield from self._prepare()
        reply = None
        if call := file_call(tool, path, options, texts):
            reply = yield from self._link.use(
                call_tool, call, texts, sink and partial(write_all, sink)
            )
        if reply is None:
            reply = yield from block(run_program, self.name, tool, path, options, texts, sink)
        error = reply.get("error")
        if error == "setup_failed":
            raise failure(reply)
        if error is not None and error != "timeout":
            raise file_error(error, reply.get("message") or error, reply.get("path"))
        return reply

    @blocking
    def read(
        self,
        path: StrPath,
        *,
        start_line: int | None = None,
        end_line: int | None = None,
        max_bytes: Size | None = None,
    ) -> Steps[FileContent]:
        """A file's exact bytes, or those of some lines, counted from 1 with both ends included."""
        options = {"start_line": start_line, "end_line": end_line, "max_bytes": max_bytes}
        reply = yield from self._tool("read", path, options)
        return FileContent(
            reply.get("path", ""),
            reply["data"],
            reply.get("lines", 0),
            reply.get("size", 0),
            reply.get("total_lines", 0),
            reply.get("truncated", False),
            reply.get("binary", False),
        )

    @blocking
    def read_bytes(self, path: StrPath) -> Steps[bytes]:
        data: bytes = (yield from self._tool("read", path, {}))["data"]
        return data

    @blocking
    def read_text(
        self, path: StrPath, encoding: str = "utf-8", errors: str = "strict"
    ) -> Steps[str]:
        """Line ends stay as they are."""
        data: bytes = (yield from self._tool("read", path, {}))["data"]
        return data.decode(encoding, errors)

    @contextmanager
    def reader(self, path: StrPath) -> Iterator[IO[bytes]]:
        """A file as a stream, in flat memory. A failure is raised at the latest on leaving."""
        source, sink = open_pipe()
        not_inherited.add(sink)
        os.set_blocking(sink.fileno(), False)

        def copy() -> None:
            with sink:
                run_without_sigpipe(self._tool("read", path, {}, sink=sink))

        cancellation = Cancellation()
        with source:
            copying = start_thread(copy, cancellation)
            try:
                # A stream of the caller's own, as a text wrapper closes what it wraps.
                with open(source.fileno(), "rb", closefd=False) as stream:
                    yield stream
                if not source.read(1):
                    copying.result()
            finally:
                cancellation.cancel()
                copying.exception()

    @blocking
    def write(
        self, path: StrPath, data: str | bytes, *, append: bool = False, create: bool = False
    ) -> Steps[None]:
        """Writes a file atomically, with its parent folders. With `create` it must be new."""
        options = {"append": append, "create_only": create}
        yield from self._tool("write", path, options, [_encode(data)])

    @blocking
    def edit(
        self, path: StrPath, old: str | bytes, new: str | bytes, *, all: bool = False
    ) -> Steps[int]:
        """Replaces the only occurrence of `old`, or all of them, and returns their number."""
        reply = yield from self._tool("edit", path, {"all": all}, [_encode(old), _encode(new)])
        return int(reply.get("replacements", 0))

    @blocking
    def stat(self, path: StrPath, *, follow: bool = True) -> Steps[Entry]:
        reply = yield from self._tool("stat", path, {} if follow else {"no_follow": True})
        if "entries" not in reply:
            raise StockadeError("the file tool's answer lacks the file")
        return parse_entry(reply["entries"][0])

    @blocking
    def mkdir(self, path: StrPath) -> Steps[None]:
        """Makes a folder and its parents. One that exists is fine."""
        yield from self._tool("mkdir", path, {})

    @blocking
    def rm(self, path: StrPath, *, recursive: bool = False) -> Steps[int]:
        """Removes a file or folder, and returns how many entries that took."""
        reply = yield from self._tool("rm", path, {"recursive": recursive})
        return int(reply.get("removed", 0))

    @blocking
    def ls(
        self,
        path: StrPath = ".",
        *,
        depth: int | None = None,
        type: FileType | Sequence[FileType] | None = None,
        **search: Unpack[SearchOptions],
    ) -> Steps[Found[Entry]]:
        options = search_fields(search) | {"depth": depth, "types": as_list(type)}
        return parse_found(parse_entry, "entries", (yield from self._tool("ls", path, options)))

    @blocking
    def glob(
        self,
        pattern: str,
        path: StrPath = ".",
        *,
        type: FileType | Sequence[FileType] | None = None,
        **search: Unpack[SearchOptions],
    ) -> Steps[Found[Entry]]:
        options = search_fields(search) | {"pattern": os.fspath(pattern), "types": as_list(type)}
        return parse_found(parse_entry, "entries", (yield from self._tool("glob", path, options)))

    @blocking
    def grep(
        self,
        pattern: str,
        path: StrPath = ".",
        *,
        literal: bool = False,
        ignore_case: bool = False,
        glob: str | Sequence[str] | None = None,
        max_line_bytes: int | None = None,
        **search: Unpack[SearchOptions],
    ) -> Steps[Found[Match]]:
        """Finds the lines that match a PCRE2 pattern, or hold a `literal` text."""
        options = search_fields(search) | {
            "pattern": os.fspath(pattern),
            "literal": literal,
            "ignore_case": ignore_case,
            "globs": as_list(glob),
            "max_line_bytes": max_line_bytes,
        }
        return parse_found(parse_match, "matches", (yield from self._tool("grep", path, options)))
