"""deepagents' sandbox protocol on a jail."""

from __future__ import annotations

import logging
import posixpath
import re
import warnings
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileInfo,
    FileUploadResponse,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    WriteResult,
)
from deepagents.backends.sandbox import BaseSandbox
from deepagents.backends.utils import EMPTY_OLD_STRING_ERROR
from deepagents.middleware.filesystem import FilesystemPermission

from stockade._agent import add_lines, notes, provide_python, relative
from stockade._errors import FileError, StockadeError, file_error
from stockade._jail import Jail
from stockade._options import JailOptions, quote
from stockade._steps import in_thread
from stockade.deepagents import _read, _search
from stockade.deepagents._permissions import Operation, Policy

P = ParamSpec("P")
T = TypeVar("T")
logger = logging.getLogger("stockade")

_ARTIFACT_FOLDERS = ("/large_tool_results", "/conversation_history", "/blobs")
_ARTIFACT_HOME = "/home/agent/.deepagents"
_ARTIFACT_HOME_IN_IMAGE = "/var/tmp/deepagents"  # whoever the image's user is, it can write there
_SYSTEM_FOLDERS = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc")
_DEFAULT_TIMEOUT = 120

ARTIFACT_PATHS = [f"{folder}/**" for folder in _ARTIFACT_FOLDERS]
"""Where deepagents' middleware offloads: allow reading and writing them before a wide deny."""
SYSTEM_PATHS = [f"/{folder}/**" for folder in _SYSTEM_FOLDERS]
"""Where programs are: allow reading them before a wide deny, or no command can run."""

# A lone surrogate in a model's text fails as a ValueError.
_FAILURES = (StockadeError, ValueError)
_WORDS_FOR_FOLDERS = {"file_not_found": "path_not_found"}
_WORDS_FOR_FILES = {"is_directory": "not_a_file"}
_EDIT_ERRORS = {
    "file_not_found": "Error: File '{path}' not found",
    "permission_denied": "Error: Permission denied editing file '{path}'",
    "is_directory": "Error: '{path}' is not a regular file",
    "not_a_file": "Error: '{path}' is not a regular file",
    "no_match": "Error: String not found in file: '{old}'",
    "not_unique": "Error: String '{old}' appears multiple times. "
    "Use replace_all=True to replace all occurrences.",
}


def _cause(error: Exception, words: dict[str, str] | None = None) -> str:
    """The code that deepagents has for a failure, or else its message."""
    codes = {"file_not_found", "permission_denied", "is_directory", "invalid_path"}
    codes |= {"not_a_directory", "not_a_file", "no_match", "not_unique"}
    if isinstance(error, FileError) and error.code in codes:
        return (words or {}).get(error.code, error.code)
    return str(error)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise file_error("invalid_path", f"{path} is not absolute", path)
    return path


def _awaitable(
    method: Callable[Concatenate[StockadeSandbox, P], T],
) -> Callable[Concatenate[StockadeSandbox, P], Coroutine[Any, Any, T]]:
    """BaseSandbox's own async methods would run its scripts instead of the native tools."""

    @wraps(method)
    async def call(self: StockadeSandbox, /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, T] = getattr(self, method.__name__)  # a subclass may have its own
        return await in_thread(bound, *args, **kwargs)

    return call


class StockadeSandbox(BaseSandbox):
    """A jail as a deepagents backend. It takes Jail's arguments, and has Jail's lifetime.

    `permissions` bind the file methods and `execute`. Give them here: create_deep_agent refuses
    them for a backend that runs commands.
    """

    _attached_to: str | Jail | None = None

    def __init__(
        self,
        name: str | None = None,
        *,
        permissions: Sequence[FilesystemPermission] = (),
        detach: bool = False,
        replace: bool = False,
        **options: Unpack[JailOptions],
    ) -> None:
        policy = Policy(permissions)
        if permissions and options.get("rules"):
            raise ValueError("give permissions or rules, not both")
        options["rules"] = policy.rules or options.get("rules")
        # A named jail keeps the artifacts in its home, which is on disk; but rules name real paths.
        if name is None or permissions:
            mounts = [f"tmpfs {{ dst: {quote(folder)} }}" for folder in _ARTIFACT_FOLDERS]
            options["config_text"] = " ".join([*mounts, options.get("config_text") or ""])
        jail = Jail(name, detach=detach, replace=replace, **options)
        try:
            self._check_policy(jail, policy)
            self._open(jail, policy)
        except BaseException:
            jail.close()
            raise

    @classmethod
    def attach(cls, jail: str | Jail) -> Self:
        """A sandbox on an existing jail, with the rules that it has. close() leaves it running."""
        sandbox = cls.__new__(cls)
        sandbox._attached_to = jail  # a temporary jail goes with its last reference
        sandbox._open(Jail.attach(jail if isinstance(jail, str) else jail.name), Policy(()))
        return sandbox

    @staticmethod
    def _check_policy(jail: Jail, policy: Policy) -> None:
        allows = len(
            re.findall(r"^permission \{\s+effect: ALLOW\b", jail.info.config, re.MULTILINE)
        )
        if policy.rules and allows > sum(rule.effect == "allow" for rule in policy.rules):
            raise ValueError("a config's ALLOW rule would win over `permissions`; move it there")
        for folder in policy.folders:
            with suppress(FileError):
                if jail.stat(folder).type != "directory":
                    raise ValueError(f"{folder}/** is allowed, but {folder} is not a folder")
        if policy.denies("read", "/usr/bin/sh"):
            warnings.warn("no command can run: allow reading SYSTEM_PATHS first", stacklevel=3)
        if policy.denies("write", f"{_ARTIFACT_FOLDERS[0]}/result"):
            warnings.warn("nothing can be offloaded: allow ARTIFACT_PATHS first", stacklevel=3)

    def _open(self, jail: Jail, policy: Policy) -> None:
        self.jail = jail
        self._policy = policy
        self._prefix = provide_python(jail)
        self._workspace = _workspace(jail)
        has_timeout = re.search(r"^limits \{[^}]*\btimeout:", jail.info.config, re.MULTILINE)
        self._timeout = None if has_timeout else _DEFAULT_TIMEOUT
        self._artifacts = _ARTIFACT_HOME_IN_IMAGE if jail.info.image else _ARTIFACT_HOME
        self._moved = [f for f in _ARTIFACT_FOLDERS if f"dst: {quote(f)}" not in jail.info.config]
        for warning in jail.info.warnings:
            logger.warning("%s: %s", jail.name, warning)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.jail.close()

    @property
    def id(self) -> str:
        return self.jail.name

    def _denies(self, operation: Operation, path: str) -> bool:
        return self._policy.denies(operation, posixpath.join(self._workspace, path))

    def _place(self, path: str, *operations: Operation) -> str:
        """Where a path is in the jail. The jail's rules see it only with symlinks resolved."""
        if any(self._denies(operation, path) for operation in operations):
            raise file_error("permission_denied", f"{path} is denied by a permission", path)
        moved = any(f"{path}/".startswith(f"{folder}/") for folder in self._moved)
        return self._artifacts + path if moved else path

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Runs a command in the workspace. A timeout gives exit code 124, and 0 means none."""
        limit = self._timeout if timeout is None else timeout
        try:
            result = self.jail.exec(self._prefix + command, timeout=limit, merge_output=True)
        except _FAILURES as error:
            return ExecuteResponse(output=f"[stockade: {error}]", exit_code=125)
        output = add_lines(result.stdout, notes(result) + self._directions(command))
        return ExecuteResponse(output, result.exit_code, result.truncated)

    def _directions(self, command: str) -> list[str]:
        """deepagents gives the model these paths, and a jail's root takes no new folder."""
        return [
            f"[stockade: for commands, {folder} is at {self._artifacts}{folder}]"
            for folder in self._moved
            if re.search(rf"(?<![^\s'\"=<>(]){folder}(?![\w.-])", command)
        ]

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            self.jail.write(self._place(_absolute(path), "write"), content)
        except _FAILURES as error:
            return FileUploadResponse(path, _cause(error, {"not_a_directory": "invalid_path"}))
        return FileUploadResponse(path)

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            content = self.jail.read_bytes(self._place(_absolute(path), "read"))
        except _FAILURES as error:
            cause = _cause(error, {"not_a_directory": "file_not_found"})
            return FileDownloadResponse(path, error=cause)
        return FileDownloadResponse(path, content)

    def ls(self, path: str) -> LsResult:
        try:
            found = self.jail.ls(self._place(path, "read"), limit=0)
        except _FAILURES as error:
            return LsResult(error=f"Path '{path}': {_cause(error, _WORDS_FOR_FOLDERS)}")
        if found.truncated:
            return LsResult(error=f"Path '{path}': too many entries to list; use glob")
        entries = [
            FileInfo(path=_under(path, entry.path, found.path), is_dir=entry.type == "directory")
            for entry in found
        ]
        return LsResult(entries=[e for e in entries if not self._denies("read", e["path"])])

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        try:
            return _read.read(self.jail, self._place(file_path, "read"), offset, limit)
        except _FAILURES as error:
            return ReadResult(error=f"File '{file_path}': {_cause(error, _WORDS_FOR_FILES)}")

    def write(self, file_path: str, content: str) -> WriteResult:
        try:
            error = self._upload(file_path, content.encode()).error
        except UnicodeError as failure:
            error = str(failure)
        if error:
            return WriteResult(error=f"Failed to write file '{file_path}': {error}")
        return WriteResult(path=file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        if not old_string:
            return EditResult(error=EMPTY_OLD_STRING_ERROR)
        try:
            place = self._place(file_path, "write")
            count = self.jail.edit(place, old_string, new_string, all=replace_all)
        except _FAILURES as error:
            form = _EDIT_ERRORS.get(_cause(error), "Error editing file '{path}': {error}")
            return EditResult(error=form.format(path=file_path, old=old_string, error=error))
        return EditResult(path=file_path, occurrences=count)

    def delete(self, file_path: str) -> DeleteResult:
        try:
            self.jail.rm(self._place(file_path, "write"), recursive=True)
        except (FileNotFoundError, NotADirectoryError):
            return DeleteResult(error=f"Error: '{file_path}' not found")
        except _FAILURES as error:
            return DeleteResult(error=f"Error deleting file '{file_path}': {error}")
        return DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        root = posixpath.join("/", path or "")
        try:
            names, reason = _search.glob(self.jail, pattern, self._place(root))
        except _FAILURES as error:
            return GlobResult(error=f"Path '{root}': {_cause(error, _WORDS_FOR_FOLDERS)}")
        paths = [f"{root.rstrip('/')}/{name}" for name in names]
        matches = [FileInfo(path=p, is_dir=False) for p in paths if not self._denies("read", p)]
        return GlobResult(matches=matches, truncated=bool(reason), truncation_reason=reason)

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        root, excluded = path or ".", self.grep_exclude_dirs
        try:
            place = self._place(root)
            found = _search.grep(
                self.jail, pattern, place, glob=glob, most=max_count, excluded_folders=excluded
            )
        except _FAILURES as error:
            return GrepResult(error=f"Path '{root}': {_cause(error, _WORDS_FOR_FOLDERS)}")
        paths = {file: _under(root, file, found.path) for file in {match.path for match in found}}
        shown = {file: p for file, p in paths.items() if not self._denies("read", p)}
        matches = [
            GrepMatch(path=shown[m.path], line=m.line, text=m.text)
            for m in found
            if m.path in shown
        ]
        kept = matches[:max_count]
        return GrepResult(matches=kept, truncated=found.truncated or len(kept) < len(matches))

    aexecute = _awaitable(execute)
    als = _awaitable(ls)
    aread = _awaitable(read)
    awrite = _awaitable(write)
    aedit = _awaitable(edit)
    adelete = _awaitable(delete)
    aglob = _awaitable(glob)
    agrep = _awaitable(grep)


def _under(root: str, path: str, real_root: str) -> str:
    """A result's path, spelt from the root as the caller gave it."""
    return root if path == real_root else posixpath.join(root, relative(path, real_root))


def _workspace(jail: Jail) -> str:
    """Where relative paths start. The error of a denied stat names the path too."""
    try:
        return jail.stat(".").path
    except FileError as error:
        return str(error.filename or "/mnt/user-data/workspace")
