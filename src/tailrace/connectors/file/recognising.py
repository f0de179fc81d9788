"""Finds the stored offset of each file, also of one that has been renamed or replaced."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from tailrace.connectors.file.offsets import FileOffset
from tailrace.connectors.file.resumed_file import ResumedFile


def assign(
    files: Sequence[ResumedFile],
    stored: Mapping[int, FileOffset],
    reopen: Callable[[str], ResumedFile],
    say: Callable[[str], None],
) -> list[int]:
    """Give each file its offset, and return their numbers. A file that is new gets a new one."""
    free = dict(sorted(stored.items(), reverse=True))
    by_path: dict[str, list[int]] = {}
    for number, offset in free.items():
        by_path.setdefault(offset.path, []).append(number)
    numbers: list[int | None] = []
    for file in files:
        own = (n for n in by_path.get(file.real_path, ()) if n in free and file.fits(free[n]))
        numbers.append(found := next(own, None))
        if found is not None:
            file.resume(free.pop(found))

    @cache
    def has_moved(number: int) -> bool:
        offset = stored[number]
        return not (os.path.isfile(offset.path) and reopen(offset.path).fits(offset))

    result, next_number = [], max(stored, default=0) + 1
    for file, found in zip(files, numbers, strict=True):
        if found is None:
            moved = (n for n, offset in free.items() if file.fits(offset) and has_moved(n))
            found = max(moved, key=lambda n: stored[n].end.offset, default=None)
            if found is not None:
                offset = free.pop(found)
                file.resume(replace(offset, path=file.real_path))
                say(f"{file.name} was read as {offset.path}, so only what it has gained is read.")
            elif file.real_path in by_path:
                say(f"{file.name} has been replaced or cut short, so it is read from its start.")
        if found is None:
            found, next_number = next_number, next_number + 1
        result.append(found)
    return result
