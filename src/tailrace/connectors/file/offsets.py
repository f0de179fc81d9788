"""How far a file has been read, and which file that was.

A file is known by its text, not by its name: by samples of its start and of the last part read.
So it is known again after it was renamed, copied away or compressed, and a new one in its place
is not mistaken for it.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from tailrace.connectors.file.digests import Digest

if TYPE_CHECKING:
    from tailrace.connectors.file.resumed_file import ResumedFile

SAMPLE_BYTES = 4096


class Position(Struct, frozen=True):
    """A place between records, in a file's plain text."""

    offset: int = 0
    lines: int = 0  # Before it.


class FileOffset(Struct, frozen=True):
    path: str
    start: Position = Position()  # Reading goes on from here,
    rows: int = 0  # but for this many rows
    faults: int = 0  # and this many records that gave none.
    end: Position = Position()  # How far the text has been looked at.
    head: Digest = 0  # Digests of the first and the last bytes before `end`.
    tail: Digest = 0
    stamp: tuple[int, ...] = ()  # Inode, size and time of a file that has been read whole.


def assign(
    inputs: Sequence["ResumedFile"],
    stored: Mapping[int, FileOffset],
    reopen: Callable[[str], "ResumedFile"],
    say: Callable[[str], None],
) -> list[int]:
    """Give each input its bookmark, and return their numbers. A file that is new gets a new one."""
    free = dict(sorted(stored.items(), reverse=True))
    by_path: dict[str, list[int]] = {}
    for number, mark in free.items():
        by_path.setdefault(mark.path, []).append(number)
    numbers: list[int | None] = []
    for input_ in inputs:
        own = (n for n in by_path.get(input_.real_path, ()) if n in free and input_.fits(free[n]))
        numbers.append(found := next(own, None))
        if found is not None:
            input_.resume(free.pop(found))

    @cache
    def has_moved(number: int) -> bool:
        mark = stored[number]
        return not (os.path.isfile(mark.path) and reopen(mark.path).fits(mark))

    result, next_number = [], max(stored, default=0) + 1
    for input_, found in zip(inputs, numbers, strict=True):
        if found is None:
            moved = (n for n, mark in free.items() if input_.fits(mark) and has_moved(n))
            found = max(moved, key=lambda n: stored[n].end.offset, default=None)
            if found is not None:
                mark = free.pop(found)
                input_.resume(replace(mark, path=input_.real_path))
                say(f"{input_.name} was read as {mark.path}, so only what it has gained is read.")
            elif input_.real_path in by_path:
                say(
                    f"{input_.name} has been replaced or cut short, so it is read from its start. "
                    "If it was rotated, give the old file too, and the rest of that is read."
                )
        if found is None:
            found, next_number = next_number, next_number + 1
        result.append(found)
    return result
