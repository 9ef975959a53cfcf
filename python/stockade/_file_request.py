"""A file tool's options, as a request of the protocol or as a run of the program."""

from __future__ import annotations

import io
import os
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from stockade import _units
from stockade._cli import Call, Json, Outcome, flags
from stockade._codec import Message
from stockade._link import read_umask
from stockade._messages import FILE_TYPE
from stockade._options import literal

_LONGEST_TEXT = 16384  # of a path or pattern; far more than any tool accepts
_MOST_EDIT_BYTES = 1 << 30
_MAKING_TOOLS = frozenset({"write", "edit", "mkdir"})
_FLAGS = {"create_only": "create", "timeout_ms": "timeout", "types": "type", "globs": "glob"}


def _text(value: object) -> str | None:
    return (
        value if type(value) is str and "\0" not in value and len(value) <= _LONGEST_TEXT else None
    )


def _texts(values: list[object]) -> list[object] | None:
    return values if all(_text(value) is not None for value in values) else None


def _types(values: list[object]) -> list[object] | None:
    return values if all(value in FILE_TYPE.values() for value in values) else None


def _switch(value: object) -> bool | None:
    return True if value is True else None


# Each gives the field's value, or None for a value that only the program can judge.
_CONVERTERS: dict[str, Callable[[Any], object]] = {
    "start_line": partial(_units.number, least=1),
    "end_line": _units.number,
    "max_bytes": _units.size_bytes,
    "depth": partial(_units.number, least=1),
    "limit": _units.number,
    "max_line_bytes": _units.number,
    "timeout_ms": _units.duration_ms,
    "pattern": _text,
    "exclude": _texts,
    "globs": _texts,
    "types": _types,
}


def file_call(tool: str, path: str, options: Json, texts: Sequence[bytes]) -> Message | None:
    """None if something is unusual or wrong. The program then runs it, or says what is wrong."""
    if len(path) > _LONGEST_TEXT or (tool == "edit" and sum(map(len, texts)) > _MOST_EDIT_BYTES):
        return None
    request: Message = {"tool": tool, "path": path}
    if tool == "read":
        request["count_lines"] = True
    for key, value in options.items():
        if value is not None and value is not False:
            request[key] = _CONVERTERS.get(key, _switch)(value)
            if request[key] is None:
                return None
    if tool not in _MAKING_TOOLS:
        return {"request": request}
    umask = read_umask()
    return None if umask is None else {"request": request, "umask": umask}


def run_program(
    name: str, tool: str, path: str, options: Json, texts: Sequence[bytes], sink: io.FileIO | None
) -> Json:
    """Returns what call_tool() would."""
    named = {_FLAGS.get(key, key): value for key, value in options.items()}
    operands = [named.pop("pattern"), path] if "pattern" in named else [path]
    if texts:
        named["size" if tool == "write" else "old_bytes"] = len(texts[0])
    words = [*flags(named), "--", literal(name), *operands]
    with Call(f"file {tool}") as call:
        if tool != "read":
            call.add(["--json", *words])
            outcome = call.run(b"".join(texts) if texts else None)
            report = outcome.parse(outcome.stdout)
            return report | {"entries": [report]} if tool == "stat" else report
        result_fd = call.add_result_fd()
        call.add(words)
        if sink:
            os.set_blocking(sink.fileno(), True)
            process = call.start(subprocess.DEVNULL, sink.fileno(), subprocess.DEVNULL)
            outcome = Outcome(process.wait(), b"", b"")
        else:
            outcome = call.run()
        return outcome.parse(call.read(result_fd)) | {"data": outcome.stdout}
