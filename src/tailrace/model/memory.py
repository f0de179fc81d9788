"""The memory budget of an engine: how much it may take, and how that is divided."""

import re

from tailrace.model.errors import UsageError

DEFAULT_MAX_MEMORY = "512MB"

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
# Python, the package and a batch of rows take this much before there is any state.
_LEAST_BYTES = 64 * 2**20


def memory_bytes(size: int | str) -> int:
    """Read a limit that a user gave: a number of bytes, or a text such as `256MB` or `1.5GiB`."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?(?:([KMGT])I?)?B?", str(size).upper().strip())
    if found is None:
        raise UsageError(f"{size!r} is not an amount of memory.", fix="Write it as 256MB or 2GB.")
    count = int(float(found[1]) * _UNITS[found[2] or ""])
    if count < _LEAST_BYTES:
        cause = f"{size} is too little memory: the least is {_LEAST_BYTES >> 20}MB."
        raise UsageError(cause, fix="Write it with a unit, as in 256MB.")
    return count


class MemoryBudget:
    """What `--max-memory` allows one engine."""

    def __init__(self, limit_bytes: int = memory_bytes(DEFAULT_MAX_MEMORY)) -> None:
        self.limit_bytes = limit_bytes

    @property
    def sort_bytes(self) -> int:
        """How much the rows of one sort may take in memory, as Python objects."""
        return self.limit_bytes // 8
