"""The shipped script on a data folder, with a clock that the test moves."""

import pytest

import tailrace
from tailrace.watch.script import watch_sql


class Plant:
    def __init__(self, folder, **options):
        self.folder, self.now_ms = folder, 1_772_445_600_000  # 10:00 on 2 March 2026.
        self.open(**options)

    def open(self, **options):
        self.db = tailrace.connect(self.folder, clock=lambda: self.now_ms)
        self.db.execute(watch_sql(**options))

    def restart(self):
        self.db.close()
        self.db = tailrace.connect(self.folder, clock=lambda: self.now_ms)

    def send(self, readings):
        """Each is a device, a signal, a time and a value."""
        names = ("device", "signal", "rowtime", "value")
        self.db.insert("signals", [dict(zip(names, each, strict=True)) for each in readings])

    def wait(self, length_ms, step_ms=1000):
        for _ in range(length_ms // step_ms):
            self.now_ms += step_ms
            self.db.tick()

    def rows(self, sql):
        return [tuple(row.values()) for row in self.db.query(sql)]


@pytest.fixture
def new_plant(tmp_path_factory):
    plants = []
    yield (
        lambda **options: (
            plants.append(Plant(tmp_path_factory.mktemp("plant"), **options)) or plants[-1]
        )
    )
    for each in plants:
        each.db.close()


@pytest.fixture
def plant(new_plant):
    return new_plant()
