"""Builds scans and other simple plans directly, without SQL."""

from collections.abc import Mapping

from tailrace.model.errors import Script, Span
from tailrace.model.sources import Format, Source
from tailrace.model.types import BIGINT, INTEGER
from tailrace.plan.steps import AddColumns, Output, Project, Query, Rekey, Scan, Step
from tailrace.plan.terms import Slot, Term

# A SELECT without FROM reads this source. It has one row and no columns, and is in no catalog.
ONE_ROW = Source(
    name="(one row)",
    is_table=False,
    columns=(),
    topic="",
    key_format=Format("NONE"),
    value_format=Format("NONE"),
)


def new_bounds() -> tuple[Slot, Slot]:
    return Slot(BIGINT, "WINDOWSTART"), Slot(BIGINT, "WINDOWEND")


def scan_of(source: Source) -> Scan:
    rule = source.time
    in_ms = rule.path[0] if rule and rule.unit in (None, "MILLISECONDS") and not rule.more else None
    slots = [Slot(each.type, each.name, each.name == in_ms) for each in source.columns]
    roles = [column.role for column in source.columns]
    return Scan(
        is_table=source.is_table,
        key=tuple(slot for slot, role in zip(slots, roles, strict=True) if role == "key"),
        bounds=new_bounds() if source.window else None,
        source=source,
        columns=tuple(slots),
        time=Slot(BIGINT, "ROWTIME"),
        partition=Slot(INTEGER, "ROWPARTITION"),
        offset=Slot(BIGINT, "ROWOFFSET"),
    )


def project(query: Query) -> Project:
    """Return a query's result as a step that another can read.

    Its columns are the query's outputs, followed by the key columns that the query left out.
    """
    root = query.root
    shown = {output.term for output in query.outputs if isinstance(output.term, Slot)}
    outputs = [*query.outputs, *(Output(slot.name, slot) for slot in root.key if slot not in shown)]
    columns = tuple(Slot(output.term.type, output.name) for output in outputs)
    terms = tuple(output.term for output in outputs)
    return Project(
        is_table=root.is_table,
        key=tuple(columns[terms.index(slot)] for slot in root.key),
        bounds=root.bounds,
        input=root,
        columns=columns,
        terms=terms,
        time=Slot(BIGINT, "ROWTIME"),
    )


def add_columns(rows: Step, values: Mapping[Slot, Term]) -> AddColumns:
    return AddColumns(
        is_table=rows.is_table,
        key=rows.key,
        bounds=rows.bounds,
        input=rows,
        columns=tuple(values),
        terms=tuple(values.values()),
        time=Slot(BIGINT, "ROWTIME"),
    )


def as_stream(step: Step) -> Step:
    """Return a step's rows as a stream. If they are a table's, none of them may ever change."""
    return Rekey(is_table=False, key=(), input=step, terms=()) if step.is_table else step


def select_all(source: Source) -> Query:
    """Return the query that shows a source whole: its key, its window, then its other columns."""
    scan = scan_of(source)
    slots = dict.fromkeys([*scan.key, *(scan.bounds or ()), *scan.columns])
    outputs = tuple(Output(slot.name, slot) for slot in slots)
    return Query(root=scan, outputs=outputs, span=Span(Script(source.name, ""), 0, 0))
