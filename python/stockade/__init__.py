"""Jails for AI agents. This package runs the stockade program, which does all of the confining."""

from stockade._aio import AsyncJail, AsyncProcess
from stockade._cli import binary_path
from stockade._errors import (
    CommandError,
    ConfigDiffersError,
    FileError,
    JailNotFoundError,
    StockadeError,
)
from stockade._jail import Command, Jail
from stockade._options import (
    CommandOptions,
    Duration,
    JailOptions,
    Mount,
    Permission,
    SearchOptions,
    Size,
)
from stockade._process import Process
from stockade._results import (
    Destination,
    Entry,
    FileContent,
    FileType,
    Found,
    JailInfo,
    Limits,
    ManagedProcess,
    Match,
    PathFailure,
    Reason,
    Result,
)
from stockade._staging import Change, Commit, Diff, RefChange, Repository, StageResult

__version__ = "0.1.0"

__all__ = [
    "AsyncJail",
    "AsyncProcess",
    "Change",
    "Command",
    "CommandError",
    "CommandOptions",
    "Commit",
    "ConfigDiffersError",
    "Destination",
    "Diff",
    "Duration",
    "Entry",
    "FileContent",
    "FileError",
    "FileType",
    "Found",
    "Jail",
    "JailInfo",
    "JailNotFoundError",
    "JailOptions",
    "Limits",
    "ManagedProcess",
    "Match",
    "Mount",
    "PathFailure",
    "Permission",
    "Process",
    "Reason",
    "RefChange",
    "Repository",
    "Result",
    "SearchOptions",
    "Size",
    "StageResult",
    "StockadeError",
    "binary_path",
]
