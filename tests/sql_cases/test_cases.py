"""Every test in this folder's .sql files passes, however its rows are delivered."""

from contextlib import closing
from itertools import groupby
from pathlib import Path

import pytest
from msgspec.structs import replace

from tailrace.backends.local.backend import LocalBackend
from tailrace.engine.engine import Engine
from tailrace.formats.objects import ObjectReader
from tailrace.functions.registry import Functions
from tailrace.model.errors import Script
from tailrace.sql.statements import InsertValues
from tailrace.testing.cases import read_cases
from tailrace.testing.runner import Runner

CASES = {
    f"{path.stem}: {case.name}": case
    for path in sorted(Path(__file__).parent.glob("*.sql"))
    for case in read_cases(Script(path.name, path.read_text()))
}
FUNCTIONS = Functions()


class Batches(Runner):
    """Gives each run of INSERTs into one source to the loop that files and the library use."""

    def __init__(self, case, functions):
        super().__init__(case, functions)
        self.waiting = []

    def insert(self, name, records, span):
        self.waiting += [(name, record, span) for record in records]

    def settle(self):
        waiting, self.waiting = self.waiting, []
        for name, run in groupby(waiting, lambda each: each[0]):
            _, records, spans = zip(*run, strict=True)
            source = self.engine.catalog.sources[name]
            if len(self.engine.graph.on_topic(source.topic)) > 1:  # These meet through bytes.
                super().insert(name, list(records), spans[0])
                continue
            layout = self.engine.dataflow.program.layout(source.topic, rowtime=True)
            rows = [as_dict(source, record) for record in records]
            batch = ObjectReader(layout.fields).read(rows, 1)
            self.engine.dataflow.feed(source.topic, "<batch>", layout, batch)


def as_dict(source, record):
    row = dict(zip((column.name for column in source.columns), record.values, strict=True))
    row.update(zip(("WINDOWSTART", "WINDOWEND"), record.window or (), strict=False))
    return {**row, "ROWTIME": record.time_ms}


class Restarts(Runner):
    """Closes a durable engine and opens it again after every statement and every row."""

    def __init__(self, case, functions, folder):
        self.folder = folder
        super().__init__(case, functions)

    def start(self):
        engine = Engine(LocalBackend(str(self.folder), lambda: self.now_ms))
        engine.functions = self.functions
        return engine

    def take(self, step):
        is_insert = isinstance(step, InsertValues)
        for part in [replace(step, rows=(row,)) for row in step.rows] if is_insert else [step]:
            with closing(self.engine) as old, old.transaction():
                self.unasserted.listen(old, restarted=True)
                super().take(part)
                while old.backend.catch_up(1000):
                    pass
            self.engine = self.start()
            # These belong to the client, which sends them again.
            self.engine.variables = old.variables
            self.engine.properties.update(old.properties)
            self.engine.parse(self.case.script())  # A query is stored with the variables it saw.


def check(runner):
    if failure := runner.run():
        pytest.fail(str(failure), pytrace=False)


@pytest.mark.parametrize("name", CASES)
def test_row_by_row(name):
    check(Runner(CASES[name], FUNCTIONS))


@pytest.mark.parametrize("name", CASES)
def test_in_batches(name):
    check(Batches(CASES[name], FUNCTIONS))


@pytest.mark.parametrize("name", CASES)
def test_across_restarts(name, tmp_path):
    check(Restarts(CASES[name], FUNCTIONS, tmp_path))
