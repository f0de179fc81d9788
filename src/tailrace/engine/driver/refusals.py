"""Counts the rows that an output writes, and notices when its target takes none of them.

A row that is refused is logged, and the rest go on. That is right for a bad row. But a target that
refuses every row blames each of them in the same way, so health has to show it.
"""

from collections.abc import Sequence

from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.engine.engine import Engine
from tailrace.model.records import Skip

_LONGEST_HARMLESS_RUN = 2


class Refusals:
    """What one output's target has refused. Any thread may ask for the `fault`."""

    def __init__(self, engine: Engine, source_name: str) -> None:
        self._engine, self.source_name = engine, source_name
        self._uncounted = 0  # Refused, among rows that have yet to be counted.
        self._in_a_row, self.has_taken_any = 0, False
        self._cause = ""

    def note(self, name: str, count: int, refused: Sequence[Skip]) -> None:
        """This is an output's `on_written`."""
        with self._engine.transaction(is_routine=True) as engine:
            if self.source_name == PROCESSING_LOG:  # An entry would come to the same sink.
                for cause in (entry.message for entry in refused):
                    engine.log.warn(f"{name} refused an entry of the processing log. {cause}")
                engine.log.written(name, count, ())
            else:
                engine.log.written(name, count, refused)
        self._uncounted += len(refused)
        self._cause = refused[-1].message if refused else self._cause
        if count > self._uncounted:
            self._in_a_row, self.has_taken_any, self._uncounted = 0, True, 0
        elif count:
            self._in_a_row, self._uncounted = self._in_a_row + count, 0

    def fault(self) -> str | None:
        count = self._in_a_row
        if count <= (_LONGEST_HARMLESS_RUN if self.has_taken_any else 0):
            return None
        rows = f"{count:,} rows" if count > 1 else "row"
        return f"Its target has refused its last {rows}. {self._cause}"
