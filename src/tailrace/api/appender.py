"""Inserts that a sender can safely make again: each is committed along with its number."""

from collections.abc import Mapping
from functools import partial

from tailrace.api.connection import Connection
from tailrace.backends.local.engine import DurableEngine
from tailrace.driver.bindings import writable_source
from tailrace.engine.scripts.history import using
from tailrace.formats.json_lines import JsonReader


class Appender:
    """A sender numbers what it sends, and after any failure goes on from `last_number`."""

    def __init__(self, db: Connection, sender: str) -> None:
        self._db, self._sender, self._note = db, sender, ("appended by", sender)

    def last_number(self) -> int:
        with using(self._db) as engine:
            return int(engine.notes.get(self._note, -1))

    def append(self, lines: Mapping[str, bytes], number: int) -> None:
        """Give each named stream its JSON Lines: all of them or, if this raises, none."""
        with using(self._db) as engine:
            topics = {writable_source(engine.catalog, it).topic: lines[it] for it in lines}
            engine.atomically(partial(self._feed, engine, topics, number))

    def _feed(self, engine: DurableEngine, topics: dict[str, bytes], number: int) -> None:
        for topic, lines in topics.items():
            layout, reader = engine.reader(topic, JsonReader)
            engine.feed(topic, f"<{self._sender}>", layout, reader.read(lines, 1))
        engine.notes[self._note] = number
