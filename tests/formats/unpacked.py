"""Gives payloads to a SIGNALS stream's unpacker, with a clock that the test sets."""

import json
from operator import attrgetter

import tailrace
from tailrace.cli.main import main
from tailrace.formats.registry import unpacker_for
from tailrace.model.records import Field
from tailrace.model.types import BIGINT

NOW = 1_780_000_000_000  # 2026-05-28 20:26:40 UTC.
COLUMNS = "(device STRING KEY, signal STRING, value DOUBLE, text STRING, timed_by STRING)"


def declaration(more=""):
    properties = f"kafka_topic='signals', value_format='SIGNALS'{more}"
    return f"CREATE STREAM signals {COLUMNS} WITH ({properties});"


class Signals:
    def __init__(self, more=""):
        with tailrace.connect() as db:
            db.execute(declaration(more))
            source = db.engine.catalog.sources["SIGNALS"]
        fields = [Field(column.name, column.type) for column in source.columns]
        self.unpacker = unpacker_for([*fields, Field("ROWTIME", BIGINT)], source)

    def rows(self, topic, payload, now=NOW):
        """Return (device, signal, value, text, timed_by, time) for each row, and set `faults`."""
        if not isinstance(payload, bytes):
            payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        self.unpacker.add(topic, payload, 1, now)
        batch = self.unpacker.take()
        self.faults = [bad.message for bad in batch.unreadable]
        self.faults += [message for each in batch.nulled.values() for message in each]
        return list(map(attrgetter(*(f"c{place}" for place in range(6))), batch.rows))

    def values(self, topic, payload):
        """Return each row's value, or else its text, by device and signal."""
        rows = self.rows(topic, payload)
        return {row[:2]: row[3] if row[2] is None else row[2] for row in rows}

    def time(self, value, now=NOW):
        """Return the time that a payload's `time` gives, or else its `timed_by`."""
        [row] = self.rows("plant/a", {"time": value, "x": 1}, now)
        assert (row[4] is None) != (row[5] is None)
        return row[4] or row[5]


def run_file(folder, capfd, name, content, sql, *options):
    """Return the rows of `tailrace run` over a file as tuples, and what else it says."""
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "q.sql").write_text(sql)
    status = main(["run", str(folder / "q.sql"), "--input", str(folder / name), *map(str, options)])
    out, err = capfd.readouterr()
    assert status == 0, err
    return [tuple(json.loads(line).values()) for line in out.splitlines()], err
