"""Files that appear whole or not at all, and stay after a power cut."""

import os
from contextlib import suppress
from pathlib import Path

from tailrace.disk import sync_folder

_MODE = 0o640
_PREFETCH_BYTES = 8192


def write_atomically(path: Path, data: bytes, scratch: Path) -> None:
    """`scratch` is a folder on the same file system, where nobody reads."""
    draft = scratch / f".{os.urandom(8).hex()}.tmp"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, _MODE)) as file:
            file.write(data)
            file.flush()
            with suppress(PermissionError):  # FAT has no modes.
                draft.chmod(_MODE)  # Whatever the umask, the publisher's group can read it.
            os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    sync_folder(str(path.parent))


def prefetch(path: str) -> None:
    """Have a small file read into the page cache, without waiting. A failure is its reader's."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.posix_fadvise(descriptor, 0, _PREFETCH_BYTES, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)
