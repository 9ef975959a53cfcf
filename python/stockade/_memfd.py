"""Nameless files in memory, on any build of Python."""

import os

_MFD_CLOEXEC = 1


def create(name: str) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    # A Python that was built against an old C library, such as conda's, lacks the function, though
    # the library that it runs on has it.
    import ctypes

    fd: int = ctypes.CDLL(None, use_errno=True).memfd_create(os.fsencode(name), _MFD_CLOEXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd
