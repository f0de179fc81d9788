"""Every test in this folder's .sql files passes, however its rows are delivered."""

from itertools import groupby
from pathlib import Path

import pytest

from tailrace.formats.objects import ObjectReader
from tailrace.functions.registry import Functions
from tailrace.model.errors import Script
from tailrace.runtime.sql_tests.cases import read_cases
from tailrace.runtime.sql_tests.runner import Runner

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
                super().insert(name, records, spans[0])
                continue
            layout = self.engine.program.layout(source.topic, rowtime=True)
            rows = [as_dict(source, record) for record in records]
            batch = ObjectReader(layout.fields).read(rows, 1)
            self.engine.feed(source.topic, "<batch>", layout, batch)


def as_dict(source, record):
    row = dict(zip((column.name for column in source.columns), record.values, strict=True))
    row.update(zip(("WINDOWSTART", "WINDOWEND"), record.window or (), strict=False))
    return {**row, "ROWTIME": record.time_ms}


DELIVERIES = {"row by row": Runner, "in batches": Batches}


@pytest.mark.parametrize("delivery", DELIVERIES)
@pytest.mark.parametrize("name", CASES)
def test_sql_case(name, delivery):
    if failure := DELIVERIES[delivery](CASES[name], FUNCTIONS).run():
        pytest.fail(str(failure), pytrace=False)
