"""A task's state: a partition of a compacted changelog topic, and a local copy in SQLite.

Operators read and write the SQLite file. Triggers record each row that changes there, and at a
commit those rows go to the changelog, in the same Kafka transaction as the outputs. The file
commits afterwards, together with the changelog offset that it now matches. So after a crash the
file may be behind the topic, or missing, but it is never ahead, and reading the topic from that
offset repairs it.
"""

import shutil
from collections.abc import Iterable
from itertools import groupby
from time import time

from confluent_kafka import Message
from msgspec import json

from tailrace.backends.kafka.value_parts import ValueParts
from tailrace.connectors.kafka.broker import Place
from tailrace.connectors.kafka.limits import NOW
from tailrace.connectors.kafka.writer import Writer
from tailrace.model.memory import MemoryBudget
from tailrace.state.backend import StateBackend
from tailrace.state.database import Database

# Compaction removes tombstones after a while, so a local copy that was left for longer could miss a
# deletion. A copy older than this is rebuilt, and the topic keeps tombstones for twice as long.
TRUSTED_SECONDS = 12 * 3600
TOPIC_CONFIG = {
    "cleanup.policy": "compact",
    "delete.retention.ms": str(2 * TRUSTED_SECONDS * 1000),
    "segment.bytes": str(64 * 2**20),
}

# A message's key is a map's id and an entry's key. Map 0 lists the maps themselves. The key
# `end` is written last in each commit, to learn the offset that the commit reaches.
_MAPS, _END = b"0", b"end"
_PREPARE = """
PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512;
CREATE TABLE IF NOT EXISTS progress (id INTEGER PRIMARY KEY, next_offset INTEGER, seconds REAL);
"""
_WATCH = """
CREATE TEMP TABLE changes (map INTEGER, key BLOB, value BLOB);
CREATE TEMP TRIGGER entry_put AFTER INSERT ON entries
    BEGIN INSERT INTO changes VALUES (new.map, new.key, new.value); END;
CREATE TEMP TRIGGER entry_changed AFTER UPDATE ON entries
    BEGIN INSERT INTO changes VALUES (new.map, new.key, new.value); END;
CREATE TEMP TRIGGER entry_gone AFTER DELETE ON entries
    BEGIN INSERT INTO changes VALUES (old.map, old.key, NULL); END;
CREATE TEMP TRIGGER map_put AFTER INSERT ON maps
    BEGIN INSERT INTO changes VALUES (0, CAST(new.id AS BLOB),
        CAST(json_array(new.owner, new.shelf, new.name, new.number) AS BLOB)); END;
CREATE TEMP TRIGGER map_gone AFTER DELETE ON maps
    BEGIN INSERT INTO changes VALUES (0, CAST(old.id AS BLOB), NULL); END;
"""


class Changelog:
    """Restores one task's state from its changelog partition, and writes changes back to it."""

    def __init__(self, folder: str, place: Place, end: int) -> None:
        """Open the local copy. `restore` the messages from `offset` to `end`, then `open` it."""
        self.place = place
        self._state_backend: StateBackend | None = None
        self.offset, seconds = self._connect(folder)
        if self.offset > end or (self.offset and time() - seconds > TRUSTED_SECONDS):
            self.close()
            shutil.rmtree(folder)
            self.offset, _ = self._connect(folder)
        self._sent: list[int] = []

    def restore(self, messages: list[Message]) -> None:
        changes = (((m.key() or b"").partition(b":"), m.value()) for m in messages)
        with self.database.explained():
            for (map_id, is_gone), run in groupby(changes, lambda c: (c[0][0], c[1] is None)):
                if ValueParts.is_part(map_id):
                    self._parts.restore(map_id, ((key[2], value) for key, value in run))
                elif map_id != _END:
                    self._apply(map_id, is_gone, ((key[2], value) for key, value in run))
        self._sent = [messages[-1].offset() or 0]

    def open(self, budget: MemoryBudget) -> StateBackend:
        """Return the restored state, and start recording its changes."""
        with self.database.explained():
            self._parts.join()
            self.commit()
            self.database.sql.executescript(_WATCH)
        self._state_backend = StateBackend(self.database, budget)
        return self._state_backend

    def send(self, writer: Writer, most_bytes: int) -> None:
        """Save the state in the file's open transaction, and send the changed rows to the topic."""
        assert self._state_backend is not None
        (topic, partition), sql = self.place, self.database.sql
        with self.database.explained():
            self._state_backend.save()
            changes = sql.execute("SELECT map, key, value FROM changes ORDER BY rowid")
            messages = self._parts.messages(changes, most_bytes)
            writer.send(topic, ((key, value, partition, NOW) for key, value in messages))
            sql.execute("DELETE FROM changes")
        self._sent = writer.append(topic, partition, _END, b"")

    def commit(self) -> None:
        """Commit the local copy. Call this only after Kafka has committed."""
        with self.database.explained():
            if self._sent:
                progress = self._sent.pop() + 1, time()
                self.database.sql.execute("REPLACE INTO progress VALUES (0, ?, ?)", progress)
            self.database.commit()

    def close(self) -> None:
        if self._state_backend is not None:
            self._state_backend.close()
        self.database.close()

    def _connect(self, folder: str) -> tuple[int, float]:
        self.database = Database(folder)
        with self.database.explained():
            self.database.sql.executescript(_PREPARE)
            self._parts = ValueParts(self.database.sql)
            query = "SELECT next_offset, seconds FROM progress"
            return self.database.sql.execute(query).fetchone() or (0, 0.0)

    def _apply(
        self, map_id: bytes, is_gone: bool, changes: Iterable[tuple[bytes, bytes | None]]
    ) -> None:
        run, number = self.database.sql.executemany, int(map_id)
        if map_id != _MAPS and is_gone:
            run("DELETE FROM entries WHERE map = ? AND key = ?", ((number, k) for k, _ in changes))
        elif map_id != _MAPS:
            run("REPLACE INTO entries VALUES (?, ?, ?)", ((number, *each) for each in changes))
        elif is_gone:
            run("DELETE FROM maps WHERE id = ?", ([int(key)] for key, _ in changes))
        else:
            maps = ([int(key), *json.decode(value or b"")] for key, value in changes)
            run("REPLACE INTO maps VALUES (?, ?, ?, ?, ?)", maps)
