"""File operations that differ between systems."""

import os


def read_at(descriptor: int, size: int, position: int) -> bytes:
    if hasattr(os, "pread"):
        return os.pread(descriptor, size, position)
    os.lseek(descriptor, position, os.SEEK_SET)  # Such a system has no fork either.
    return os.read(descriptor, size)
