"""The program's JSON reports, as typed values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Generic, Literal, Self, TypeVar

from stockade._cli import Json
from stockade._errors import CommandError, failure

Reason = Literal["exited", "signaled", "timeout", "memory", "setup_failed"]
FileType = Literal["file", "directory", "symlink", "other"]
T = TypeVar("T")

_EXIT_SETUP_FAILED = 125


def from_json(kind: type[T], data: Json, **converted: object) -> T:
    """Builds a dataclass from the keys that it knows, so that a newer program may add others."""
    known = {item.name for item in fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: value for key, value in (data | converted).items() if key in known})


@dataclass(frozen=True, slots=True)
class Destination:
    """What the network policy refused. A name that was only looked up has no port."""

    host: str
    port: int | None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.host if self.port is None else f"{host}:{self.port}"


@dataclass(frozen=True, slots=True)
class Limits:
    """The mechanism that holds each limit, such as "cgroup" or "watchdog"; None for no limit."""

    memory: str | None = None
    pids: str | None = None
    cpus: str | None = None


@dataclass(frozen=True, slots=True)
class Result:
    """What became of a command. Its output is text, with U+FFFD for bytes that are not UTF-8."""

    reason: Reason
    exit_code: int
    signal: int | None = None
    stdout: str = ""
    stderr: str = ""
    truncated: bool = False
    wall_ms: int = 0
    cpu_ms: int = 0
    max_rss_bytes: int = 0
    limits: Limits = Limits()
    denied: tuple[Destination, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def check(self) -> Self:
        """Raises CommandError unless the command succeeded."""
        if not self.ok:
            raise CommandError(self)
        return self


def parse_result(data: Json) -> Result:
    """Raises stockade's own failure. A command that is missing or not executable is a result."""
    if data["reason"] == "setup_failed" and data["exit_code"] == _EXIT_SETUP_FAILED:
        raise failure(data)
    denied = tuple(from_json(Destination, item) for item in data["denied"])
    limits = from_json(Limits, data["limits"])
    return from_json(Result, data, limits=limits, denied=denied, warnings=tuple(data["warnings"]))


@dataclass(frozen=True, slots=True)
class ManagedProcess:
    """A process that the jail runs on its own."""

    id: int
    pid: int | None
    command: list[str]
    running: bool
    reason: Reason | None
    exit_code: int | None


@dataclass(frozen=True, slots=True)
class JailInfo:
    """A named jail, as `stockade inspect` shows it. `raw` is the whole report."""

    name: str
    state: Literal["running", "stopped", "unknown"]
    raw: Mapping[str, Any] = field(repr=False)
    pid: int | None = None
    folder: str = ""
    config: str = field(default="", repr=False)
    processes: tuple[ManagedProcess, ...] = ()
    limits: Limits = Limits()
    warnings: tuple[str, ...] = ()


def parse_info(data: Json) -> JailInfo:
    processes = tuple(from_json(ManagedProcess, item) for item in data.get("processes", ()))
    warnings = tuple(data.get("warnings", ()))
    limits = from_json(Limits, data.get("limits", {}))
    return from_json(
        JailInfo, data, raw=data, processes=processes, limits=limits, warnings=warnings
    )


@dataclass(frozen=True, slots=True)
class FileContent:
    """What `read` returned. `size` and `total_lines` are of the whole file."""

    path: str
    data: bytes
    lines: int
    size: int
    total_lines: int
    truncated: bool
    binary: bool


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    type: FileType
    size: int
    mtime: float
    mode: int
    target: str | None
    target_type: FileType | None


@dataclass(frozen=True, slots=True)
class Match:
    path: str
    line: int
    text: str
    truncated: bool


@dataclass(frozen=True, slots=True)
class PathFailure:
    path: str
    error: str


@dataclass(frozen=True, slots=True)
class Found(Generic[T]):
    """The results of a search from `path`. One that ran out of time is also `truncated`."""

    path: str
    items: tuple[T, ...]
    truncated: bool
    timed_out: bool
    skipped: tuple[PathFailure, ...]
    more_skipped: int = 0

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


def parse_found(kind: type[T], key: str, data: Json) -> Found[T]:
    names = [item.name for item in fields(kind)]  # type: ignore[arg-type]
    timed_out = data["error"] == "timeout"
    return Found(
        path=data["path"],
        items=tuple(kind(*map(item.__getitem__, names)) for item in data[key]),
        truncated=data["truncated"] or timed_out,
        timed_out=timed_out,
        skipped=tuple(from_json(PathFailure, item) for item in data["skipped"]),
        more_skipped=data.get("more_skipped", 0),
    )
