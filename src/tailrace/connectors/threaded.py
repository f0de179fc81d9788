"""Runs code that may block for ever, or that must stay in one thread, in a thread of its own.

An executor would not do, as the process waits for an executor's threads when it ends.
"""

from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, Generic, TypeVar

from tailrace.connectors.protocols import POLL_SECONDS

Item = TypeVar("Item")


class OwnThread:
    """Makes calls one after another, and gives their results in the same order."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        Thread(target=self._run, name="connector", daemon=True).start()

    def start(self, call: Callable[[], object]) -> None:
        self._calls.put(call)

    def result(self, timeout_seconds: float | None = None) -> Any:
        """Raises the call's own error, or `Empty` if the time runs out."""
        result, error = self._outcomes.get(timeout=timeout_seconds)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        self._calls.put(None)

    def _run(self) -> None:
        while call := self._calls.get():
            try:
                self._outcomes.put((call(), None))
            except BaseException as error:
                self._outcomes.put((None, error))


class ThreadedIterator(Generic[Item]):
    """Lets a source poll an iterator. It never reads ahead: only `poll` asks for the next item."""

    def __init__(self, items: Iterator[Item]) -> None:
        self.has_ended = False
        self._items, self._thread, self._is_asked = items, OwnThread(), False

    def poll(self) -> Item | None:
        """Return the next item if it comes soon. Raise the iterator's error, which ends it."""
        if not self._is_asked:
            self._thread.start(lambda: next(self._items, None))
        self._is_asked, self.has_ended = False, True
        try:
            item: Item | None = self._thread.result(POLL_SECONDS)
        except Empty:
            self._is_asked, self.has_ended = True, False
            return None
        self.has_ended = item is None
        return item

    def close(self) -> None:
        """A generator that stands at a `yield` runs its `finally` blocks before this returns."""
        self._thread.start(lambda: setattr(self, "_items", iter(())))
        self._thread.close()
        if not self._is_asked:
            self._thread.result()
