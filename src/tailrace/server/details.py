"""What a request with `"details": true` is told beyond ksqlDB's API. The console asks for it.

A query's reply is then a line of JSON for each item. A row is an array, and all else is an object.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from tailrace.dataflow.outputs import deletion_outputs
from tailrace.engine.engine import Engine
from tailrace.engine.inserts import Inserted
from tailrace.plan.steps import Query, scans
from tailrace.plan.time_columns import time_columns
from tailrace.server.cursors import PushCursor
from tailrace.server.forms import Form, PrintForm, json_line
from tailrace.server.replies import DELIMITED, Body
from tailrace.server.rows import Deletion

CAUGHT_UP = json_line({"caughtUp": True})  # A push query has read all that was stored.
_MOST_WARNINGS = 10


class DetailedForm(Form):
    """The header says more, a deletion is {"deleted": row}, and the end is always marked."""

    def __init__(
        self, engine: Engine, query: Query, push: PushCursor | None, *, is_print: bool
    ) -> None:
        super().__init__(query, DELIMITED, is_push=push is not None)
        self._push, self._print = push, PrintForm(query) if is_print else None
        read = (scan.source.name for scan in scans(query.root))
        nodes = {name: engine.graph.nodes[name] for name in read if name in engine.graph.nodes}
        self._facts: Body = {
            # How many records each source has had so far.
            "sources": {name: sum(node.offsets) for name, node in nodes.items()},
            "startsNow": bool(push and push.starts_now),
            "passedOver": push.passed_over if push else 0,
            "timeColumns": time_columns(query, engine.graph.producer),
            "keyColumns": [each.name for each in deletion_outputs(query) if query.root.is_table],
        }
        if is_print:
            self._facts |= {"columnNames": ["RECORD"], "columnTypes": ["STRING"]}

    def header_fields(self, query_id: str) -> Body:
        return super().header_fields(query_id) | self._facts

    def rows(self, rows: Sequence[Any]) -> bytes:
        if self._print:
            texts = self._print.rows(rows).splitlines()
            return b"".join(json_line([text.decode()]) for text in texts)
        pieces = []
        for kind, run in groupby(rows, type):
            lines = super().rows(list(run))
            if kind is Deletion:
                lines = b"".join(b'{"deleted":%b}\n' % line for line in lines.splitlines())
            pieces.append(lines)
        return b"".join(pieces)

    def end(self, message: str) -> bytes:
        cause = self._push.stop_cause if self._push else ""
        return json_line({"finalMessage": message, "stopCause": cause or None})


def insert_warnings(inserted: Inserted, target: str, *, quotes_causes: bool) -> list[str]:
    """Return a sentence for each row of an INSERT that did not simply go through."""
    told = dict.fromkeys(inserted.repeats, f"is not stored, as {target} already has it.")
    for index, entries in inserted.logged.items():
        reasons = " and ".join(dict.fromkeys(entry.reason for entry in entries))
        causes = dict.fromkeys(entry.message for entry in entries if quotes_causes)
        told[index] = " ".join([f"is stored, but was logged as {reasons}.", *causes])
    warnings = [f"Row {index + 1} {told[index]}" for index in sorted(told)[:_MOST_WARNINGS]]
    if more := len(told) - len(warnings):
        warnings.append(f"The processing log has {more:,} more of these rows.")
    return warnings
