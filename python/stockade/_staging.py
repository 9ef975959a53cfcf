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
class RefChange:
    """A git ref that the jail changed. A value is an id or "ref: NAME", and None for no ref."""

    name: str
    host: str | None
    jail: str | None
    conflict: bool
    kept_as: str | None


@dataclass(frozen=True, slots=True)
class Commit:
    """A commit that the jail has and the host lacks."""

    id: str
    author: str
    subject: str
    paths: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Repository:
    """What the jail did in the git folder `path`. Only a diff lists commits, the newest first."""

    path: str
    refs: tuple[RefChange, ...]
    commits: tuple[Commit, ...]
    more_commits: bool
    remarks: tuple[str, ...]
    error: str | None


@dataclass(frozen=True, slots=True)
class Diff:
    """The changes in the staged folder `mount`, and a patch of them for `git apply`."""

    mount: str
    other_mounts: tuple[str, ...]
    changes: tuple[Change, ...]
    patch: str | None
    repositories: tuple[Repository, ...] = ()
    warnings: tuple[str, ...] = ()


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
    kept: tuple[str, ...] = ()
    repositories: tuple[Repository, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.conflicts and not self.failed

    def check(self) -> Self:
        """Raises StockadeError if a path is in conflict or failed."""
        left = [f"{path}: the host changed it too" for path in self.conflicts]
        left += [f"{item.path}: {item.error}" for item in self.failed]
        left += [
            f"the jail's {ref.name} is kept as {ref.kept_as}"
            for repository in self.repositories
            for ref in repository.refs
            if left and ref.kept_as and not repository.error
        ]
        if left:
            raise StockadeError("; ".join(left))
        return self


def _parse_repository(data: Json) -> Repository:
    refs = tuple(from_json(RefChange, ref) for ref in data["refs"])
    commits = tuple(from_json(Commit, c, paths=tuple(c["paths"])) for c in data["commits"])
    return from_json(Repository, data, refs=refs, commits=commits, remarks=tuple(data["remarks"]))


def _shared_fields(data: Json) -> Json:
    return {
        "other_mounts": tuple(data["other_mounts"]),
        "warnings": tuple(data.get("warnings", ())),
        "repositories": tuple(map(_parse_repository, data.get("repositories", ()))),
    }


def parse_diff(data: Json) -> Diff:
    changes = tuple(from_json(Change, change) for change in data["changes"])
    return from_json(Diff, data, changes=changes, **_shared_fields(data))


def parse_stage_result(data: Json, done: str) -> StageResult:
    lists = {key: tuple(data.get(key, ())) for key in ("conflicts", "held_back", "skipped", "kept")}
    failed = tuple(from_json(PathFailure, item) for item in data["failed"])
    shared = _shared_fields(data)
    return from_json(StageResult, data, done=tuple(data[done]), failed=failed, **lists, **shared)
