"""Jails for AI agents. This package runs the stockade program, which does all of the confining."""

from stockade._aio import AsyncJail, AsyncProcess
from stockade._cli import binary_path
from stockade._errors import CommandError, FileError, JailNotFoundError, StockadeError
from stockade._jail import Jail
from stockade._options import CommandOptions, JailOptions, Mount, Permission, SearchOptions
from stockade._process import Process
from stockade._results import (
    Content,
    Destination,
    Entry,
    Found,
    Info,
    Managed,
    Match,
    Result,
    Skipped,
)
from stockade._staging import Carried, Change, Diff

__version__ = "0.1.0"

__all__ = [
    "AsyncJail",
    "AsyncProcess",
    "Carried",
    "Change",
    "CommandError",
    "CommandOptions",
    "Content",
    "Destination",
    "Diff",
    "Entry",
    "FileError",
    "Found",
    "Info",
    "Jail",
    "JailNotFoundError",
    "JailOptions",
    "Managed",
    "Match",
    "Mount",
    "Permission",
    "Process",
    "Result",
    "SearchOptions",
    "Skipped",
    "StockadeError",
    "binary_path",
]
