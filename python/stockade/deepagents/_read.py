"""deepagents' `read`: a page of lines, or a binary file as base64."""

from __future__ import annotations

import base64
import codecs
import io
from collections.abc import Iterator
from itertools import islice
from typing import IO

from deepagents.backends.protocol import FileData, ReadResult
from deepagents.backends.sandbox import MAX_BINARY_BYTES, MAX_OUTPUT_BYTES, TRUNCATION_MSG
from deepagents.backends.utils import (
    EMPTY_CONTENT_WARNING,
    _get_backend_read_file_type,
    normalize_read_bounds,
)

from stockade._errors import file_error
from stockade._jail import Jail

# Up to this size a file is fetched whole and its lines are counted, as deepagents counts them.
_SMALL_FILE = 1024 * 1024
_PAGE_BYTES = MAX_OUTPUT_BYTES - len(TRUNCATION_MSG.encode())


def _text(content: str) -> FileData:
    return FileData(content=content, encoding="utf-8")


def _looks_like_text(data: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data[:8192])
    except UnicodeDecodeError:
        return False
    return True


def _lines(stream: IO[bytes]) -> Iterator[str]:
    """Lines without their ends, each cut where it could no longer fit in a page."""
    text = io.TextIOWrapper(stream, encoding="utf-8", errors="replace")
    while line := text.readline(MAX_OUTPUT_BYTES):
        rest = line
        while rest and not rest.endswith("\n"):
            rest = text.readline(MAX_OUTPUT_BYTES)
        yield line.removesuffix("\n")
    text.detach()


def _take(lines: Iterator[str], limit: int) -> tuple[list[str], bool]:
    """Up to `limit` lines, and whether the last of them overflows the page."""
    page, size = [], -1
    for line in islice(lines, limit):
        page.append(line)
        size += len(line.encode()) + 1
        if size > _PAGE_BYTES:
            return page, True
    return page, False


def _page(stream: IO[bytes], offset: int, limit: int, *, count_all: bool) -> ReadResult:
    lines = _lines(stream)
    passed = sum(1 for _ in islice(lines, offset))
    page, overflows = _take(lines, limit)
    if not page:
        message = f"Line offset {offset} exceeds file length ({passed} lines)"
        raise file_error("invalid_argument", message, None)
    after = sum(1 for _ in islice(lines, None if count_all else 1))
    total = offset + len(page) + after if count_all or not after else None
    content, end = "\n".join(page), offset + len(page)
    if overflows:
        content = content.encode()[:_PAGE_BYTES].decode(errors="ignore") + TRUNCATION_MSG
        end = max(end - 1, offset + 1)  # the next page has the cut line again, unless it was alone
    return ReadResult(
        file_data=_text(content),
        total_lines=total,
        start_line=offset + 1,
        end_line=end,
        next_offset=None if end == total else end,
    )


def read(jail: Jail, path: str, offset: int, limit: int) -> ReadResult:
    offset, limit = (min(bound, 2**62) for bound in normalize_read_bounds(offset, limit))
    head = jail.read(path, max_bytes=_SMALL_FILE)
    if not head.data:
        return ReadResult(file_data=_text(EMPTY_CONTENT_WARNING))
    is_media = _get_backend_read_file_type(path) != "text"
    if is_media or not _looks_like_text(head.data):
        most = MAX_BINARY_BYTES if is_media else _SMALL_FILE
        if head.size > most:
            message = f"Binary file exceeds maximum preview size of {most} bytes"
            raise file_error("too_large", message, path)
        content = base64.b64encode(head.data).decode()
        return ReadResult(file_data=FileData(content=content, encoding="base64"))
    if not limit:
        return ReadResult(file_data=_text(""), no_lines_requested=True)
    if not head.truncated:
        return _page(io.BytesIO(head.data), offset, limit, count_all=True)
    with jail.reader(path) as stream:
        return _page(stream, offset, limit, count_all=False)
