"""Background work that outlasts failures, such as a full disk."""

from collections.abc import Callable
from logging import getLogger
from threading import Event, Thread
from typing import Self

from tailrace import TailraceError
from tailrace.serving import Health

log = getLogger(__name__)

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 2.0


class Worker:
    """Inside `with`, a thread repeats a step, which returns how many seconds to rest after it.

    From a failure of the step until its next success, the part is down in the health report.
    """

    def __init__(self, part: str, step: Callable[[], float], health: Health) -> None:
        self._part, self._step, self._stopped = part, step, Event()
        self._thread = Thread(target=self._repeat, name=part, daemon=True)
        self._fault: str | None = None
        health.watch(part, lambda: self._fault)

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
                self._note_failure(error)
                rest_seconds = wait_seconds
                wait_seconds = min(2 * wait_seconds, _LONGEST_WAIT_SECONDS)
            else:
                if self._fault:
                    log.warning("The %s works again.", self._part)
                    self._fault = None

    def _note_failure(self, error: Exception) -> None:
        is_foreseen = isinstance(error, TailraceError)
        fault = str(error) if is_foreseen else f"{type(error).__name__}: {error}"
        if fault != self._fault:
            message = "The %s is down, and will be tried again. %s"
            log.error(message, self._part, fault, exc_info=not is_foreseen)
        self._fault = fault
