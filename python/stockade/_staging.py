"""What reviewing a staged folder reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Self

from stockade._cli import Json
from stockade._errors import StockadeError
from stockade._results import FileType, PathFailure, from_json


@dataclass(frozen=True, slots=True)
class Change:
    """One path, relative to the staged folder. A side that lacks it has no mode.

    `error` says why the path could not be examined or read; the patch then leaves it out.
    """

    path: str
    change: Literal["added", "modified", "deleted"]
    type: FileType
    old_mode: int | None
    mode: int | None
    binary: bool
    insertions: int
    deletions: int
    conflict: bool
    held_back: bool
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Diff:
    """The changes in the staged folder `mount`, and a patch of them for `git apply`."""

    mount: str
    other_mounts: tuple[str, ...]
    changes: tuple[Change, ...]
    patch: str | None


@dataclass(frozen=True, slots=True)
class StageResult:
    """What became of each path in an apply or a discard."""

    mount: str
    other_mounts: tuple[str, ...]
    done: tuple[str, ...]
    conflicts: tuple[str, ...]
    held_back: tuple[str, ...]
    skipped: tuple[str, ...]
    failed: tuple[PathFailure, ...]

    @property
    def ok(self) -> bool:
        return not self.conflicts and not self.failed

    def check(self) -> Self:
        """Raises StockadeError if a path is in conflict or failed."""
        left = [f"{path}: the host changed it too" for path in self.conflicts]
        left += [f"{item.path}: {item.error}" for item in self.failed]
        if left:
            raise StockadeError("; ".join(left))
        return self


def parse_diff(data: Json) -> Diff:
    changes = tuple(from_json(Change, change) for change in data["changes"])
    return from_json(Diff, data, changes=changes, other_mounts=tuple(data["other_mounts"]))


def parse_stage_result(data: Json, done: str) -> StageResult:
    lists = {key: tuple(data[key]) for key in ("other_mounts", "conflicts", "held_back", "skipped")}
    failed = tuple(from_json(PathFailure, item) for item in data["failed"])
    return from_json(StageResult, data, done=tuple(data[done]), failed=failed, **lists)
