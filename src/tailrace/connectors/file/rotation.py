"""Finds what has become of a file that was rotated, so that the rest of it is read.

A rotation renames the file, or copies it and then empties it. Either way its text is now in another
file of the same folder, which may be compressed. After several rotations there are several files.
"""

import os
import re
from bisect import bisect_left
from contextlib import suppress
from itertools import islice, takewhile

from msgspec import Struct

from tailrace.connectors.file.offsets import FileOffset
from tailrace.connectors.file.resumed_file import ResumedFile
from tailrace.connectors.file.watching import Change, Status, status_of
from tailrace.connectors.protocols import Input
from tailrace.model.errors import DataError
from tailrace.model.sources import FileOptions

# What a rotation adds to a whole name, as in app.log.1, app.log-20260302.gz or app.log.old.
_ENDING = re.compile(r"(?:[-._]\d[-._\dT]*|\.old)?(?:\.gz)?")


class Successor(Struct, frozen=True, order=True):
    """A file that has some of a replaced file's text. Those with older text sort first."""

    is_unread: bool
    modified_ns: int
    path: str
    inode: int


class Rotations:
    """It lists each folder once, so make a new one for each look."""

    def __init__(self, options: FileOptions) -> None:
        self._options = options
        self._folders: dict[str, tuple[list[str], dict[int, str]]] = {}

    def is_replaced(self, change: Change, stored: FileOffset | None) -> bool:
        status, before = change.status, change.before
        if before and (status is None or status.inode != before.inode):
            return True
        return stored is not None and not self._fits(change.file.location, stored)

    def successors(self, change: Change, stored: FileOffset | None) -> list[Successor]:
        """Return the files that have what a file had or has gained, if it was rotated."""
        # A file that was empty, or had only its header, shows no sign of having been emptied.
        was_bare = change.before is not None and (stored is None or stored.end.lines <= 1)
        if not (was_bare or self.is_replaced(change, stored)):
            return []
        folder, name = os.path.split(change.file.location)
        before, (names, by_inode) = change.before, self._listing(folder)
        inode, _, since_ns = stored.stamp if stored and stored.stamp else (0, 0, 0)
        if before:
            inode, since_ns = before.inode, before.modified_ns
        stem = os.path.splitext(name)[0]
        later = islice(names, bisect_left(names, stem), None)
        alike = {*takewhile(lambda it: it.startswith(stem), later), by_inode.get(inode, name)}
        own, numbered = dict[str, Status](), dict[str, Status]()
        for other in alike - {name}:
            status = status_of(path := os.path.join(folder, other))
            is_being_packed = other.endswith(".gz") and other[:-3] in alike - {name}
            if status is None or status.modified_ns < since_ns or is_being_packed:
                continue
            if is_numbered := other.startswith(name) and _ENDING.fullmatch(other, len(name)):
                numbered[path] = status
            # A header alone is no sign, as other devices' files have the same one.
            is_telling = stored and (is_numbered or status.inode == inode or stored.end.lines > 1)
            if stored and is_telling and self._fits(path, stored):
                own[path] = status
        # With no time to go by, only a file that is known shows which others are newer.
        since_ns = since_ns or min((each.modified_ns for each in own.values()), default=2**63)
        found = own | {path: at for path, at in numbered.items() if at.modified_ns >= since_ns}
        return [Successor(it not in own, at.modified_ns, it, at.inode) for it, at in found.items()]

    def since_last_run(self, file: Input, stored: FileOffset | None) -> list[Successor]:
        """Return the successors of a file that is not followed, oldest first."""
        return sorted(self.successors(Change(file, status_of(file.location), None), stored))

    def _fits(self, path: str, stored: FileOffset) -> bool:
        with suppress(DataError):
            return ResumedFile(path, (), (), self._options).fits(stored)
        return False

    def _listing(self, folder: str) -> tuple[list[str], dict[int, str]]:
        if folder not in self._folders:
            self._folders[folder] = [], {}
            with suppress(OSError), os.scandir(folder or ".") as found:
                entries = list(found)
                by_inode = {each.inode(): each.name for each in entries}
                self._folders[folder] = sorted(each.name for each in entries), by_inode
        return self._folders[folder]
