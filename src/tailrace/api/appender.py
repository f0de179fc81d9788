"""Inserts that a sender can safely make again: each is committed along with its number."""

from collections.abc import Mapping
from functools import partial

from tailrace.api.connection import Connection
from tailrace.engine.inserts import writable_source
from tailrace.formats.json_lines import JsonReader


class Appender:
    """A sender numbers what it sends, and after any failure goes on from `last_number`."""

    def __init__(self, db: Connection, sender: str) -> None:
        self._engine, self._sender, self._key = db.engine, sender, ("appended by", sender)

    def is_awaited(self) -> bool:
        """Say whether a push query is open, or pull queries have been asked lately."""
        return bool(self._engine.transients.by_id) or self._engine.demand.is_high

    def last_number(self) -> int:
        with self._engine.transaction() as engine:
            return int(engine.backend.metadata.get(self._key, -1))

    def append(self, lines: Mapping[str, bytes], number: int) -> None:
        """Give each named stream its JSON Lines: all of them or, if this raises, none."""
        with self._engine.transaction() as engine:
            topics = {writable_source(engine.catalog, it).topic: lines[it] for it in lines}
            engine.backend.atomically(partial(self._feed, topics, number))

    def _feed(self, topics: dict[str, bytes], number: int) -> None:
        backend = self._engine.backend
        for topic, lines in topics.items():
            layout, reader = (dataflow := backend.intake(topic)).reader(topic, JsonReader)
            dataflow.feed(topic, f"<{self._sender}>", layout, reader.read(lines, 1))
        backend.metadata[self._key] = number
