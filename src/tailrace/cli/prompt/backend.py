"""What the shell needs of an engine, wherever that runs."""

from collections.abc import Callable, Sequence
from typing import Protocol

from tailrace.cli.prompt.views import View
from tailrace.formats.frames import Row
from tailrace.model.errors import Script


class Backend(Protocol):
    """Runs the shell's statements: in this process (`Embedded`) or on a server (`Remote`)."""

    place: str  # As in "in memory".
    is_shared: bool  # Records can arrive while the shell waits.

    def prepare(self, scripts: Sequence[Script], new_view: Callable[[], View]) -> Sequence[Script]:
        """Return the start-up scripts that are left for the shell to run."""

    def execute(self, script: Script, view: View) -> None:
        """Carry out one statement. A query may go on after this, until its view ends."""

    def listing(self, sql: str) -> list[Row]:
        """Return the rows of a SHOW or DESCRIBE. Any thread may ask."""

    def close(self) -> None: ...
