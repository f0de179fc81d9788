"""Keeps a source or a sink going: a step that fails is tried again, and health says why.

A step must be safe to repeat.
"""

from collections.abc import Callable
from contextlib import suppress
from time import monotonic, sleep
from typing import TypeVar

from tailrace.model.errors import TailraceError

T = TypeVar("T")
# It is given an error, and the seconds for which the step has been failing.
GivesUp = Callable[[Exception, float], bool]

_FIRST_WAIT_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 2.0
_LOOK_EVERY_SECONDS = 0.05


class Retries:
    """The failures of one source or sink, which is used by one thread."""

    def __init__(self, name: str, gives_up: GivesUp, say: Callable[[str], None]) -> None:
        self._name, self._gives_up, self._say = name, gives_up, say
        self._fault: str | None = None

    def fault(self) -> str | None:
        return self._fault

    def run(self, step: Callable[[], T], again: Callable[[], T] | None = None) -> T:
        """Do a step, and after each failure do `again`, which by default is the same step."""
        wait_seconds, failed_at = _FIRST_WAIT_SECONDS, None
        while True:
            try:
                result = step()
            except Exception as error:
                failed_at = failed_at or monotonic()
                before, self._fault = self._fault, cause_of(error)
                if self._gives_up(error, monotonic() - failed_at):
                    raise
                if self._fault != before:
                    self._tell(f"The {self._name} is down, and will be tried again. {self._fault}")
                self._wait(wait_seconds, error, failed_at)
                step, wait_seconds = again or step, min(2 * wait_seconds, _LONGEST_WAIT_SECONDS)
            else:
                if self._fault is not None:
                    self._fault = None
                    self._tell(f"The {self._name} works again.")
                return result

    def forget(self) -> None:
        """Note that a step which was failing is no longer needed, which is not to say it works."""
        self._fault = None

    def end(self, error: Exception) -> None:
        """Note a failure that trying again cannot mend."""
        self._fault = cause_of(error)

    def _wait(self, seconds: float, error: Exception, failed_at: float) -> None:
        """The wait ends early when it is time to give up, which leaves one last try."""
        deadline = monotonic() + seconds
        while monotonic() < deadline and not self._gives_up(error, monotonic() - failed_at):
            sleep(_LOOK_EVERY_SECONDS)

    def _tell(self, message: str) -> None:
        with suppress(OSError):  # Standard error may be on the disk that is full.
            self._say(message)


def cause_of(error: Exception) -> str:
    if isinstance(error, TailraceError):
        return " ".join(filter(None, [error.cause, error.fix]))
    return f"{type(error).__name__}: {error}"
