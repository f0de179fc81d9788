"""Drives the library through one run of a script, and notes each call and each result."""

from collections import Counter, defaultdict
from itertools import groupby

import tailrace
from tests.simulation.steps import START_MS

EARLIEST = "SET 'auto.offset.reset'='earliest';"


class Driver:
    """`results` has the rows of each query in order, the final tables, and the skipped records."""

    def __init__(self, script, folder=None, calls=None, aggregates=(), **options):
        self.script, self.now_ms = script, START_MS
        self.calls = [] if calls is None else calls  # As lines of Python, for a failure's report.
        self._folder, self._aggregates, self._options = folder, aggregates, options
        self._rows, self._skipped, self._subscriptions = defaultdict(list), Counter(), {}
        self._open()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.db.close()

    def call(self, method, *arguments):
        self.calls.append(f"db.{method}({', '.join(map(repr, arguments))})")
        return getattr(self.db, method)(*arguments)

    def execute(self, sql):
        if sql:
            self.call("execute", sql)

    def subscribe(self, label, select):
        self._subscriptions[label] = self.call("subscribe", select)

    def watch(self, names=None):
        """Subscribe to what the queries write. After EARLIEST, that reads their logs."""
        for name in self.script.targets if names is None else names:
            columns = "WINDOWSTART AS s, WINDOWEND AS e, " * (self.script.shapes[name] == "windows")
            select = f"SELECT k, {columns}ROWTIME AS t, v FROM {name} EMIT CHANGES"
            self.subscribe(f"rows of {name}", select)

    def play(self, steps, before=lambda step: None, *, in_batches=False):
        """Take the steps. `before` is called ahead of each, or of each batch."""
        for batch in _batches(steps) if in_batches else ([step] for step in steps):
            before(first := batch[0])
            self.wait(first.wait_ms)
            if first.row:
                self.call("insert", first.action, [dict(step.row) for step in batch])
            else:
                self.call(first.action)

    def wait(self, length_ms):
        if length_ms:
            self.now_ms += length_ms
            self.calls.append(f"now_ms += {length_ms}")

    def reopen(self):
        """The subscriptions end."""
        self._collect()
        self._skipped.update(self.db.skipped)
        self.call("close")
        self._subscriptions.clear()
        self._open()

    def results(self):
        self._collect()
        tables = {
            f"table {name}": sorted(self.db.query(f"SELECT * FROM {name}"), key=repr)
            for name in self.script.targets
            if self.script.shapes[name] != "stream"
        }
        skipped = self._skipped + Counter(self.db.skipped)
        return {**self._rows, **tables, "skipped": sorted(skipped.items())}

    def _open(self):
        folder = "folder, " if self._folder else ""
        self.calls.append(f"db = tailrace.connect({folder}clock=lambda: now_ms)  # {self.now_ms}")
        self.db = tailrace.connect(self._folder, clock=lambda: self.now_ms, **self._options)
        for each in self._aggregates:
            self.db.aggregate(each)

    def _collect(self):
        for label, subscription in self._subscriptions.items():
            self._rows[label] += subscription.poll()


def _batches(steps):
    """Rows can share a batch if they come to one source at one reading of the clock."""
    number, previous = 0, None

    def batch_number(step):
        nonlocal number, previous
        joins = step.row and step.action == previous and not step.wait_ms
        number += not (joins and step.random("batch").random() < 0.9)
        previous = step.action
        return number

    return [list(batch) for _, batch in groupby(steps, batch_number)]
