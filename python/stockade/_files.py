"""Jail's file tools. Paths are the jail's, and a relative one starts at the workspace."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Unpack

from stockade._cli import Call, Json, Outcome, StrPath, flags
from stockade._errors import failure, file_error
from stockade._options import SearchOptions, Size, as_list, search_flags
from stockade._results import Entry, FileContent, FileType, Found, Match, from_json, parse_found


def _encode(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _checked(data: Json) -> Json:
    if data["error"] == "setup_failed":
        raise failure(data)
    if data["error"] not in {None, "timeout"}:
        raise file_error(data["error"], data["message"], data["path"])
    return data


class FileTools:
    """Each method raises FileError when its tool fails."""

    def _operand(self) -> str:
        raise NotImplementedError

    def _operands(self, *operands: StrPath) -> list[str]:
        words = [os.fspath(operand) for operand in operands]
        if any("\0" in word for word in words):
            raise file_error("invalid_path", "a path or pattern cannot hold a NUL", None)
        return ["--", self._operand(), *words]

    def _tool(
        self,
        tool: str,
        options: Mapping[str, object],
        *operands: StrPath,
        stdin: bytes | None = None,
    ) -> Json:
        with Call(f"file {tool}") as call:
            call.add(["--json", *flags(options), *self._operands(*operands)])
            outcome = call.run(stdin)
        return _checked(outcome.parse(outcome.stdout))

    def read(
        self,
        path: StrPath,
        *,
        start_line: int | None = None,
        end_line: int | None = None,
        max_bytes: Size | None = None,
    ) -> FileContent:
        """A file's exact bytes, or those of some lines, counted from 1 with both ends included."""
        options = {"start_line": start_line, "end_line": end_line, "max_bytes": max_bytes}
        with Call("file read") as call:
            result_fd = call.add_result_fd()
            call.add([*flags(options), *self._operands(path)])
            outcome = call.run()
            report = _checked(outcome.parse(call.read(result_fd)))
        return from_json(FileContent, report | {"data": outcome.stdout})

    def read_bytes(self, path: StrPath) -> bytes:
        return self.read(path).data

    def read_text(self, path: StrPath, encoding: str = "utf-8", errors: str = "strict") -> str:
        """Line ends stay as they are."""
        return self.read(path).data.decode(encoding, errors)

    @contextmanager
    def reader(self, path: StrPath) -> Iterator[IO[bytes]]:
        """A file as a stream, in flat memory. A failure is raised at the latest on leaving."""
        with Call("file read") as call:
            result_fd = call.add_result_fd()
            call.add(self._operands(path))
            with call.start(subprocess.DEVNULL, subprocess.PIPE, subprocess.DEVNULL) as process:
                assert process.stdout
                try:
                    # A stream of the caller's own, as a text wrapper closes what it wraps.
                    with open(process.stdout.fileno(), "rb", closefd=False) as stream:
                        yield stream
                    if not process.stdout.read(1):
                        _checked(Outcome(process.wait(), b"", b"").parse(call.read(result_fd)))
                finally:
                    process.kill()

    def write(
        self, path: StrPath, data: str | bytes, *, append: bool = False, create: bool = False
    ) -> None:
        """Writes a file atomically, with its parent folders. With `create` it must be new."""
        content = _encode(data)
        options = {"append": append, "create": create, "size": len(content)}
        self._tool("write", options, path, stdin=content)

    def edit(self, path: StrPath, old: str | bytes, new: str | bytes, *, all: bool = False) -> int:
        """Replaces the only occurrence of `old`, or all of them, and returns their number."""
        options = {"old_bytes": len(_encode(old)), "all": all}
        report = self._tool("edit", options, path, stdin=_encode(old) + _encode(new))
        return int(report["replacements"])

    def stat(self, path: StrPath, *, follow: bool = True) -> Entry:
        return from_json(Entry, self._tool("stat", {"no_follow": not follow}, path))

    def mkdir(self, path: StrPath) -> None:
        """Makes a folder and its parents. One that exists is fine."""
        self._tool("mkdir", {}, path)

    def rm(self, path: StrPath, *, recursive: bool = False) -> int:
        """Removes a file or folder, and returns how many entries that took."""
        return int(self._tool("rm", {"recursive": recursive}, path)["removed"])

    def ls(
        self,
        path: StrPath = ".",
        *,
        depth: int | None = None,
        type: FileType | Sequence[FileType] | None = None,
        **search: Unpack[SearchOptions],
    ) -> Found[Entry]:
        options = search_flags(search) | {"depth": depth, "type": as_list(type)}
        return parse_found(Entry, "entries", self._tool("ls", options, path))

    def glob(
        self,
        pattern: str,
        path: StrPath = ".",
        *,
        type: FileType | Sequence[FileType] | None = None,
        **search: Unpack[SearchOptions],
    ) -> Found[Entry]:
        options = search_flags(search) | {"type": as_list(type)}
        return parse_found(Entry, "entries", self._tool("glob", options, pattern, path))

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
    ) -> Found[Match]:
        """Finds the lines that match a PCRE2 pattern, or hold a `literal` text."""
        options = search_flags(search) | {
            "literal": literal,
            "ignore_case": ignore_case,
            "glob": as_list(glob),
            "max_line_bytes": max_line_bytes,
        }
        return parse_found(Match, "matches", self._tool("grep", options, pattern, path))
