"""A data folder, with a clock that the test moves and a connection that it can start again."""

from contextlib import contextmanager

import tailrace
from tailrace.formats.json_values import to_json

NOW = 1_800_000_000_000
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000


class Host:
    def __init__(self, folder, *aggregates):
        self.folder = folder  # None is an engine in memory.
        self.now_ms = NOW
        self.aggregates = aggregates
        self.db = self._connect()

    def __getattr__(self, name):
        return getattr(self.db, name)

    def restart(self):
        self.db.close()
        self.db = self._connect()

    def wait(self, length_ms):
        self.now_ms += length_ms
        self.db.tick()

    def take(self, step):
        name, argument = step
        self.wait(argument) if name == "wait" else self.db.insert(name, argument)

    def column(self, sql):
        return [next(iter(row.values())) for row in self.db.query(sql)]

    def table(self, name):
        """A table's rows come in no set order."""
        return sorted(as_text(self.db.query(f"SELECT * FROM {name}")))

    def counts(self, name):
        return dict(map(dict.values, self.db.query(f"SELECT * FROM {name}")))

    def statuses(self):
        return [row["STATUS"] for row in self.db.query("SHOW QUERIES") if row["SINK"]]

    def topic(self, name):
        """Return all that a topic's log holds, deletions too."""
        with self.db.subscribe(f"PRINT '{name}' FROM BEGINNING") as rows:
            return rows.poll()

    @contextmanager
    def sqlite(self):
        with self.db.engine.transaction() as engine:
            yield engine.backend.database.sql

    def _connect(self):
        db = tailrace.connect(self.folder, clock=lambda: self.now_ms)
        # No test cuts the power, and waiting for the disk would take most of their time.
        if self.folder:
            db.engine.backend.database.sql.execute("PRAGMA synchronous = OFF")
        for aggregate in self.aggregates:
            db.aggregate(aggregate)
        return db


def as_text(rows):
    """Text can be sorted, and in it NaN equals NaN and 1.50 is not 1.5."""
    return [to_json(_rounded(row)).decode() for row in rows]


def _rounded(value):
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return f"{value + 0.0:.9g}" if isinstance(value, float) else value
