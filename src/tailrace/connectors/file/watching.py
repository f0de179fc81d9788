"""Finds the followed files that have changed, by looking at their sizes and times again and again.

That works on every system and file system, as the notifications of a kernel do not.
"""

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from glob import glob

from msgspec import Struct

from tailrace.connectors.file.paths import is_glob
from tailrace.connectors.protocols import Input

# A file that may be a table's half-written version, or a copy on its way, must rest for this long.
_SETTLE_SECONDS = 0.5
_LONGEST_SETTLE_SECONDS = 2.0  # For a new file that is written to without pause.
_ROTATED_SECONDS = 600.0  # A writer may keep its old file open for a while.


class Status(Struct, frozen=True):
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


class Change(Struct, frozen=True):
    file: Input
    status: Status | None  # None if it is not there.
    before: Status | None  # When it was last read, in this run.


class Watcher:
    """Times are in seconds, on any monotonic clock."""

    def __init__(self, inputs: Sequence[Input], table_topics: Collection[str]) -> None:
        self.rotated: dict[Input, int] = {}  # Followed under their new names, by their inodes.
        self._inputs, self._table_topics = inputs, table_topics
        self._read: dict[Input, Status | None] = {}
        self._looked: dict[Input, tuple[Status | None, float]] = {}  # And since when it is so.
        self._found_at: dict[Input, float] = {}
        self._due_at: dict[Input, float] = {}

    def look(self, now: float, *, is_first: bool) -> list[Change]:
        """Return the files to read. They are returned again until `note_read` is told of them."""
        files = dict(self._files(now))
        self._looked = {
            file: old if (old := self._looked.get(file)) and old[0] == status else (status, now)
            for file, status in files.items()
        }
        self._found_at = {file: self._found_at.get(file, now) for file in files}
        changed = {
            file
            for file, status in files.items()
            if self._read.get(file, ()) != status or now >= self._due_at.get(file, now + 1)
        }
        ready = {file for file in changed if is_first or self._has_settled(file, now)}
        # The files of one table are compared together.
        tables = {file.topic for file in ready} - {file.topic for file in changed - ready}
        changes = [
            Change(file, status, self._read.get(file))
            for file, status in files.items()
            if (file.topic in tables if file.topic in self._table_topics else file in ready)
        ]
        if not is_first:  # An old file's last records come before a new file's first.
            changes.sort(key=lambda each: each.status.modified_ns if each.status else 0)
        return changes

    def note_read(self, changes: Sequence[Change]) -> None:
        for each in changes:
            self._read[each.file] = each.status
            self._due_at.pop(each.file, None)

    def read_again(self, file: Input, at: float) -> None:
        self._due_at[file] = at

    def _files(self, now: float) -> Iterator[tuple[Input, Status | None]]:
        """Yield all that are followed, and once more any that was read and is gone."""
        named = dict.fromkeys(Input(it.topic, path) for it in self._inputs for path in _paths(it))
        for file, inode in list(self.rotated.items()):
            status, since = status_of(file.location), self._looked.get(file, (None, now))[1]
            is_over = status == self._read.get(file) and now > since + _ROTATED_SECONDS
            if file in named:
                del self.rotated[file]
            elif status is None or status.inode != inode or is_over:
                del self.rotated[file]
                self._read.pop(file, None)
            else:
                yield file, status
        for file in [each for each in self._read if each not in named and each not in self.rotated]:
            if self._read[file] is None:
                del self._read[file]
            else:
                yield file, None
        yield from ((file, status_of(file.location)) for file in named)

    def _has_settled(self, file: Input, now: float) -> bool:
        """A log's copy that is read before the log is emptied would be taken for new records."""
        has_rested = now >= self._looked[file][1] + _SETTLE_SECONDS
        if has_rested or file.topic in self._table_topics or file.location.lower().endswith(".gz"):
            return has_rested
        if file in self._read or file in self.rotated:
            return True
        is_copy = any(file.location.startswith(each.location) for each in self._read)
        return not is_copy and now >= self._found_at[file] + _LONGEST_SETTLE_SECONDS


def status_of(path: str) -> Status | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    is_file = stat.S_ISREG(found.st_mode)
    status = Status(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    return status if is_file else None


def _paths(input_: Input) -> list[str]:
    path = os.path.expanduser(input_.location)
    return sorted(glob(path, recursive=True)) if is_glob(path) else [path]
