"""A user's class as a sink."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tailrace.connectors.custom.definitions import Definition, plain_offset
from tailrace.connectors.protocols import Deliver, Offset, Output, Sink
from tailrace.connectors.registry import address_digest, shown
from tailrace.connectors.threaded import OwnThread
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dict_rows import dict_collector
from tailrace.model.errors import TailraceError
from tailrace.plan.steps import Query


class CustomSink(Sink):
    """After a failure it makes a new object, with the last offset, and gives it the same rows."""

    def __init__(self, definition: Definition, output: Output) -> None:
        self._definition, self._location = definition, output.location
        self.name = shown(output.location)
        self.key = output.key_for(f"{self.name} ({address_digest(output.location)})")
        self._any_key = output.key_for(f"{self.name} ()")
        self._object: Any = None
        self._thread: OwnThread | None = None
        self._offset: Offset | None = None
        self._rows: list[dict[str, Any]] = []

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        return dict_collector(query, deliver)

    def open(self, offset: Offset | None, announce: Callable[[Offset], None]) -> None:
        self._offset = offset

    def had_key(self, key: str) -> bool:
        return re.sub(r" \([0-9a-f]{16}\) ", " () ", key) == self._any_key

    def connect(self) -> None:
        if self._object is None:
            offset = plain_offset(self._offset)
            self._object = self._call(lambda: self._definition.code(self._location, offset))

    def write(self, rows: Sequence[Any]) -> None:
        self._rows += rows
        self.flush()

    def flush(self) -> Offset | None:
        if self._rows:
            self.connect()
            rows = list(map(dict, self._rows))  # A second try must have them as they were.
            try:
                self._offset = self._call(lambda: plain_offset(self._object.write(rows)))
            except TailraceError:
                self.abandon()
                raise
            self._rows.clear()
        return self._offset

    def close(self) -> None:
        self.flush()
        self._close_object()

    def abandon(self) -> None:
        with suppress(TailraceError):  # It is the failure before this one that counts.
            self._close_object()
        if self._thread is not None:
            self._thread.close()
            self._thread = None

    def _close_object(self) -> None:
        closing, self._object = self._object, None
        if hasattr(closing, "close"):
            self._call(closing.close)

    def _call(self, call: Callable[[], object]) -> Any:
        """Many clients, such as that of SQLite, work only in the thread that made them."""
        self._thread = self._thread or OwnThread()
        self._thread.start(call)
        with self._definition.explained(self.name):
            return self._thread.result()
