"""The followed files that cannot be read. They are left out, so that the others go on."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from tailrace.connectors.file.watching import Status, status_of
from tailrace.model.errors import UnreadableFile

REREAD_SECONDS = 60  # For a faulty file that has not changed.
_REST_SECONDS = 0.5  # For one that has.


class _Fault(Struct, frozen=True):
    input_name: str  # Of the `--input` that the file belongs to.
    cause: str
    status: Status | None
    at: float


class Faults:
    """Files are known by their paths. Times are in seconds, on any monotonic clock."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        # It is replaced and never changed, as other threads read it for their health reports.
        self._faults: Mapping[str, _Fault] = {}

    def add(
        self, error: UnreadableFile, input_name: str, status: Status | None, now: float
    ) -> None:
        cause, before = " ".join(filter(None, [error.cause, error.fix])), self._faults
        self._faults = {**before, error.path: _Fault(input_name, cause, status, now)}
        if error.path not in before or before[error.path].cause != cause:
            self._say(f"{cause} It will be tried again, and other files are read meanwhile.")

    def left_out(self, now: float | None) -> set[str]:
        """Return those that are not due for another try. With no time, none is due."""
        if now is None:
            return set(self._faults)
        statuses = {path: status_of(path) for path in self._faults}
        self._faults = {path: fault for path, fault in self._faults.items() if statuses[path]}
        return {
            path
            for path, fault in self._faults.items()
            if now - fault.at
            < (REREAD_SECONDS if statuses[path] == fault.status else _REST_SECONDS)
        }

    def note_read(self, paths: Iterable[str]) -> None:
        if mended := self._faults.keys() & paths:
            self._faults = {path: it for path, it in self._faults.items() if path not in mended}
            for path in sorted(mended):
                self._say(f"{path} can be read again.")

    def cause(self, input_name: str) -> str | None:
        return next((it.cause for it in self._faults.values() if it.input_name == input_name), None)
