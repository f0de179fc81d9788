"""A data folder of format 1, with the state of every operator, goes on to the right results.

Until format 1 is released, `python -m tests.durable.test_format` writes it again. After that, a
failure here means that a change needs a new format, and a migration.
"""

import sqlite3
from contextlib import closing
from math import nan
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tailrace.formats import adaptive
from tests.durable.hosts import Host, as_text
from tests.durable.scenarios import SCENARIOS, SOURCES, Tally, steps

DUMP = Path(__file__).with_name("format_1.dump")
PINNED = [
    *("tumbling FINAL", "hopping having", "panes", "fill FINAL", "fill per key", "session idle"),
    *("session having", "sliding idle", "sliding per key", "rollup FINAL of CHANGES"),
    *("streams LEFT", "tables INNER", "foreign LEFT", "lookup LEFT", "table totals"),
    *("table filter", "lag", "repeats"),
]
SCRIPT = "".join(SCENARIOS[name].replace(" out", f" o{n}") for n, name in enumerate(PINNED))
STEPS = steps(Random(1), SCRIPT, 50, double=nan)
STORED = 14


def at_time_zero(step):
    name, rows = step
    return (name, [row | {"ts": 0} for row in rows]) if name == "r" else step


def begin(host, changed=lambda step: step):
    host.execute(SOURCES + SCRIPT)
    for step in STEPS[:STORED]:
        host.take(changed(step))


def rest(host):
    subscriptions = [host.subscribe(f"PRINT 'O{number}'") for number in range(len(PINNED))]
    for step in STEPS[STORED:]:
        host.take(step)
    host.finish()
    rows = {name: host.table(name) for name in host.column("SHOW TABLES") if name[0] == "O"}
    rows |= zip(PINNED, (as_text(each.poll()) for each in subscriptions), strict=True)
    return rows


def test_folder_of_format_1_goes_on(hosts, tmp_path, monkeypatch):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "tailrace.db")) as sql:
        sql.executescript(f"PRAGMA synchronous = OFF; {DUMP.read_text()}")
    old, memory, untimed = hosts("old", Tally), hosts(None, Tally), hosts(None, Tally)
    with monkeypatch.context() as earlier_release:  # It let NaN in, so the folder holds some.
        earlier_release.setattr(adaptive, "clean_row", lambda row, fields: [])
        begin(memory)
        begin(untimed, at_time_zero)  # Its LAG went by arrival, as it does for equal times.
    old.now_ms = memory.now_ms
    expected = dict(rest(memory), lag=rest(untimed)["lag"])
    assert rest(old) == expected


if __name__ == "__main__":
    with TemporaryDirectory() as folder, closing(Host(folder, Tally)) as writer:
        begin(writer)
        with writer.sqlite() as stored:
            marks = [
                f"PRAGMA {name} = {stored.execute(f'PRAGMA {name}').fetchone()[0]};"
                for name in ("application_id", "user_version")
            ]
            DUMP.write_text("\n".join([*marks, *stored.iterdump(), ""]))
