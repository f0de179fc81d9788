"""The memory budget of an engine: how much it may take, and how that is divided."""

import re

from tailrace.model.errors import DataError, UsageError

DEFAULT_MAX_MEMORY = "512MB"

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
LEAST_BYTES = 64 * 2**20
# Python, the package and a batch of rows take this much before there is any state.
_BASE_BYTES = 48 * 2**20
_MOST_BYTES_PER_ROW = 8192  # A row rarely adds more than this to the state.


def memory_bytes(size: int | str) -> int:
    """Read a limit that a user gave: a number of bytes, or a text such as `256MB` or `1.5GiB`."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?(?:([KMGT])I?)?B?", str(size).upper().strip())
    if found is None:
        raise UsageError(f"{size!r} is not an amount of memory.", fix="Write it as 256MB or 2GB.")
    count = int(float(found[1]) * _UNITS[found[2] or ""])
    if count < LEAST_BYTES:
        cause = f"{size} is too little memory: the least is {LEAST_BYTES >> 20}MB."
        raise UsageError(cause, fix="Write it with a unit, as in 256MB.")
    return count


class MemoryBudget:
    """What `--max-memory` allows one engine. All its threads share it."""

    def __init__(
        self, limit_bytes: int = memory_bytes(DEFAULT_MAX_MEMORY), state_bytes: int | None = None
    ) -> None:
        """`state_bytes` is for tests. With 0, state leaves memory whenever it can."""
        self.limit_bytes = limit_bytes
        # The most that the state of one key may take, as that is loaded whole.
        self.key_bytes = (limit_bytes - _BASE_BYTES) * 2 // 5
        # For the state of all queries and tables. The rest of the limit is for rows in flight,
        # sorts, page caches, and the copies that are made while state is written.
        self.state_bytes = self.key_bytes if state_bytes is None else state_bytes
        self.shares: dict[int, int] = {}  # The bytes of each share that is in use, by its `id()`.

    @property
    def sort_bytes(self) -> int:
        """How much the rows of one sort may take in memory, as Python objects."""
        return min(self.limit_bytes // 8, 4 * self.state_bytes)

    @property
    def page_cache_bytes(self) -> int:
        return self.limit_bytes // 32

    def refusal(self, size_bytes: int) -> DataError:
        return DataError(
            f"The state of a single key takes about {size_bytes >> 20:,} MB. With --max-memory "
            f"{self.limit_bytes >> 20}MB, one key may take {self.key_bytes >> 20:,} MB.",
            fix="Raise --max-memory, or keep fewer values for each key.",
        )


class MemoryShare:
    """The part of a budget that one holder of state has now, such as a push query or a task."""

    def __init__(self, budget: MemoryBudget) -> None:
        self.budget = budget

    def __del__(self) -> None:
        self.close()

    @property
    def bytes(self) -> int:
        return self.budget.shares.get(id(self), 0)

    @bytes.setter
    def bytes(self, count: int) -> None:
        self.budget.shares[id(self)] = count

    @property
    def is_too_large(self) -> bool:
        """Whether all shares are past the budget together, and this one is worth making smaller."""
        sizes, limit = list(self.budget.shares.values()), self.budget.state_bytes
        return sum(sizes) > limit and 4 * self.bytes * len(sizes) > limit

    @property
    def rows_to_next_check(self) -> int:
        limit = self.budget.state_bytes
        return max(limit - sum(self.budget.shares.values()), limit // 8) // _MOST_BYTES_PER_ROW

    def close(self) -> None:
        self.budget.shares.pop(id(self), None)
