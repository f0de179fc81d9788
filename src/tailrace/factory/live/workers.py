"""Background work that outlasts failures, such as a full disk."""

from collections.abc import Callable
from logging import getLogger
from threading import Event, Thread
from typing import Self

from tailrace import TailraceError

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 30.0


class Worker:
    """Inside `with`, a thread repeats a step, which returns how many seconds to rest after it."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._name, self._step, self._stopped = name, step, Event()
        self._thread = Thread(target=self._repeat, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _repeat(self) -> None:
        rest_seconds, wait_seconds = 0.0, _FIRST_WAIT_SECONDS
        while not self._stopped.wait(rest_seconds):
            try:
                rest_seconds, wait_seconds = self._step(), _FIRST_WAIT_SECONDS
            except Exception as error:
                is_unforeseen = not isinstance(error, TailraceError)
                message = "%s failed, and will try again. %s"
                getLogger(__name__).error(message, self._name, error, exc_info=is_unforeseen)
                rest_seconds = wait_seconds
                wait_seconds = min(2 * wait_seconds, _LONGEST_WAIT_SECONDS)
