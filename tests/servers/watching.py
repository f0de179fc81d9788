"""A real `tailrace watch` on a folder that already has some history."""

import json
from urllib.parse import quote

from servers.tailrace import Tailrace

import tailrace
from tailrace.watch.script import watch_sql

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000


class Watching(Tailrace):
    def __init__(self, folder, readings=(), *options, clock=None):
        """A reading is a device, a signal, a time and a value. `clock` is the time of storing."""
        super().__init__(folder, *options, command=("watch",))
        with tailrace.connect(self.data, clock=clock) as db:
            db.execute(watch_sql())
            db.insert("signals", [row_of(*it) for it in sorted(readings, key=lambda it: it[2])])

    def ask(self, path, **question):
        status, reply = self.call(f"/watch/{path}?q={quote(json.dumps(question))}")
        assert status == 200, reply
        return reply

    def send(self, device, signal, time_ms, value):
        row = row_of(device, signal, time_ms, value)
        values = (quoted(it) if isinstance(it, str) else repr(it) for it in row.values())
        self.ksql(f"INSERT INTO signals ({', '.join(row)}) VALUES ({', '.join(values)});")


def quoted(text):
    return "'" + text.replace("'", "''").replace("${", "$${") + "'"


def row_of(device, signal, time_ms, value):
    row = {"device": device, "signal": signal, "rowtime": time_ms}
    if isinstance(value, bool):
        return row | {"value": float(value), "text": "ON" if value else "OFF"}
    return row | (
        value if isinstance(value, dict) else {"text" if isinstance(value, str) else "value": value}
    )
