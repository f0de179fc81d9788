"""How threads share an engine: each waits its turn, and long work goes in short steps."""

from collections.abc import Iterator
from threading import Condition, RLock, get_ident
from time import thread_time

from tailrace.engine.demand import Demand

MOST_BYTES_PER_STEP = 2**21

_HANDOVER_SECONDS = 0.0002
# A step aims at this CPU time while clients ask queries. Otherwise it is as large as it may be,
# because each step ends with a commit.
_SHORT_STEP_SECONDS = 0.012
_FIRST_SHORT_SHARE = 32
_BYTES_PER_TURN = 2**16


class FairLock:
    """A re-entrant lock. A thread that lets it go cannot take it back before one that waits."""

    def __init__(self) -> None:
        self._lock, self._next = RLock(), RLock()  # Whoever has `_next` is first in line.
        self._aside = Condition(self._lock)
        self._owner: int | None = None
        self._depth = self._turns = 0
        self._is_wanted = False

    def __enter__(self) -> None:
        if self._owner == (thread := get_ident()):
            self._lock.acquire()
        else:
            if self._is_wanted or not self._lock.acquire(False):
                self._wait_in_line()
            self._owner = thread
            self._turns += 1
        self._depth += 1

    def _wait_in_line(self) -> None:
        with self._next:
            self._is_wanted = True
            try:
                self._lock.acquire()
            finally:
                self._is_wanted = False

    def enter_if_free(self) -> bool:
        """Take the lock, unless some thread has it or waits for it. `__exit__` lets it go."""
        if not self._next.acquire(blocking=False):
            return False
        try:
            if self._owner is not None or not self._lock.acquire(blocking=False):
                return False
        finally:
            self._next.release()
        self._owner, self._depth = get_ident(), 1
        return True

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._owner = None
        self._lock.release()

    @property
    def is_wanted(self) -> bool:
        """Whether another thread is waiting for it."""
        return self._is_wanted

    def step_aside(self) -> None:
        """Let a thread that waits have its turn, however often this thread holds the lock."""
        depth, turns = self._depth, self._turns
        self._owner, self._depth = None, 0
        try:
            while self._is_wanted and self._turns == turns:
                self._aside.wait(_HANDOVER_SECONDS)
        finally:
            self._owner, self._depth = get_ident(), depth


class Pace:
    """Chooses how much one step of long work takes in, from how long the last one took."""

    def __init__(self, demand: Demand, most: int) -> None:
        self._demand, self._most = demand, most
        self._short = max(most // _FIRST_SHORT_SHARE, 1)

    @property
    def size(self) -> int:
        return self._short if self._demand.is_high else self._most

    def note(self, size: int, seconds: float) -> None:
        """Learn from a step that took in so much, and this much of its thread's CPU time."""
        fitting = size * _SHORT_STEP_SECONDS / max(seconds, 1e-6)
        if seconds < _SHORT_STEP_SECONDS:  # A tiny step's time is mostly that of its commit.
            fitting = max(fitting, self._short)
        # The least size keeps the work going where a commit alone takes longer than a step should.
        self._short = int(max(min(fitting, 2 * self._short, self._most), self._most // 128, 1))


class LineStep:
    """The lines of one commit, a turn's worth at a time.

    It ends early if it has taken a short step's time and another thread waits. So a first query
    after a pause does not wait for a large step, though none was expected.
    """

    def __init__(self, block: bytes, lock: FairLock) -> None:
        self._block, self._lock = block, lock
        self._taken = 0

    def __iter__(self) -> Iterator[bytes]:
        """It starts over each time, because a failed transaction may be done again."""
        block, self._taken, due = self._block, 0, thread_time() + _SHORT_STEP_SECONDS
        while (start := self._taken) < len(block):
            self._taken = block.find(b"\n", start + _BYTES_PER_TURN) + 1 or len(block)
            yield block[start : self._taken]
            if self._lock.is_wanted and thread_time() > due:
                return

    @property
    def taken(self) -> bytes:
        return self._block[: self._taken]

    @property
    def rest(self) -> bytes:
        return self._block[self._taken :]
