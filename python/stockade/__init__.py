"""Jails for AI agents. This package is a client: the stockade program does all of the confining."""

from stockade._aio import AsyncJail
from stockade._aio_process import AsyncAttachment, AsyncProcess
from stockade._cli import binary_path
from stockade._commands import Command
from stockade._errors import (
    CommandError,
    ConfigDiffersError,
    FileError,
    JailNotFoundError,
    JailNotRunningError,
    JailPausedError,
    JailUnresponsiveError,
    ProcessNotFoundError,
    RestartNeededError,
    StockadeError,
)
from stockade._jail import Jail
from stockade._options import (
    CommandOptions,
    Duration,
    JailOptions,
    Mount,
    Permission,
    SearchOptions,
    Size,
)
from stockade._process import Attachment, Process
from stockade._results import (
    Destination,
    Entry,
    Event,
    FileContent,
    FileType,
    Found,
    Image,
    JailInfo,
    Limits,
    ManagedProcess,
    Match,
    PathFailure,
    PublishedPort,
    Reason,
    Result,
    Usage,
)
from stockade._staging import Change, Commit, Diff, RefChange, Repository, StageResult

__version__ = "0.2.0"

__all__ = [
    "AsyncAttachment",
    "AsyncJail",
    "AsyncProcess",
    "Attachment",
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
    "Event",
    "FileContent",
    "FileError",
    "FileType",
    "Found",
    "Image",
    "Jail",
    "JailInfo",
    "JailNotFoundError",
    "JailNotRunningError",
    "JailOptions",
    "JailPausedError",
    "JailUnresponsiveError",
    "Limits",
    "ManagedProcess",
    "Match",
    "Mount",
    "PathFailure",
    "Permission",
    "Process",
    "ProcessNotFoundError",
    "PublishedPort",
    "Reason",
    "RefChange",
    "Repository",
    "RestartNeededError",
    "Result",
    "SearchOptions",
    "Size",
    "StageResult",
    "StockadeError",
    "Usage",
    "binary_path",
]
