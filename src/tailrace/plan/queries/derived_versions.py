"""Gives each join by time the true versions of a table that a query makes.

A table's query works in the order of arrival, so its output is not a history. Say that it keeps the
prices above zero, and the changes (10:00, 5), (12:00, -1) and (11:00, -1) arrive in that order. It
writes one deletion, of 12:00. A sale of 11:30 that read this output would find the price 5.

So a join by time reads the declared tables, and has the table's query in its own plan, as it would
a subquery. There, each change that fails a filter is a deletion at its own time, and a join of
tables becomes a lookup in each of them. Where a table keeps each key's newest record of a stream,
every record is a version.
"""

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.model.sources import Source
from tailrace.model.types import BOOLEAN
from tailrace.plan.analysis import passed_on, top_n_of
from tailrace.plan.builders import add_columns, scan_of
from tailrace.plan.queries.joined_versions import as_lookups, has_table_join, why_no_versions
from tailrace.plan.queries.scan_requests import slots_read
from tailrace.plan.queries.scopes import Context
from tailrace.plan.queries.time_bounds import is_row_time
from tailrace.plan.queries.versions import (
    as_versions,
    is_made_of_versions,
    keeps_newest,
    passing_steps,
)
from tailrace.plan.steps import (
    Filter,
    Join,
    LookupJoin,
    Project,
    Query,
    Scan,
    Step,
    TopN,
    Union,
    all_steps,
    inputs,
    scans,
    with_inputs,
)
from tailrace.plan.terms import Slot, Term, Value

_JOIN_DECLARED_TABLES = (
    "Join the stream to declared tables that name a TIMESTAMP, and filter afterwards."
)


def with_true_versions(query: Query, context: Context) -> Query:
    planner = _Planner(query, context)
    root = planner.visit(query.root)
    return replace(query, root=root, computed_tables=tuple(planner.computed.values()))


class _Planner:
    def __init__(self, query: Query, context: Context) -> None:
        self.computed: dict[str, Source] = {}
        self._context, self._span, self._read = context, query.span, slots_read(query)

    def visit(self, step: Step) -> Step:
        step = with_inputs(step, list(map(self.visit, inputs(step))))
        if not (isinstance(step, LookupJoin) and step.versions):
            return step
        table = as_versions(self._inlined(step.right))
        if cause := why_no_versions(table):
            raise self._refusal(step.right, cause)
        step = replace(step, right=table)
        return as_lookups(step) if has_table_join(table) else step

    def _inlined(self, step: Step) -> Step:
        """Return a table's steps with a query in place of each scan of a table that one makes."""
        if isinstance(step, TopN) and self._keeps_newest(step, step):
            return _all_records(step)
        if not (isinstance(step, Scan) and step.source.derived):
            is_passing = passing_steps(step)
            return with_inputs(step, list(map(self._inlined, inputs(step)))) if is_passing else step
        catalog, source = self._context.catalog, step.source
        if source.append_time or source.window:
            return step
        query = catalog.query_of(source.name, self._context.functions)
        if query is None or (found := self._versions_of(step, query)) is None:
            return step
        for slot in self._read.intersection((step.partition, step.offset)):
            cause = (
                f"A join by time computes the rows of {source.name}, so they have no {slot.name}."
            )
            fix = f"Select {slot.name} in that table's query, under another name."
            raise AnalysisError(cause, span=self._span, fix=fix)
        self.computed[source.name] = catalog.sources[source.name]
        root, terms = found
        columns, time = step.columns, step.time
        return Project(
            is_table=True, key=step.key, input=root, columns=columns, terms=terms, time=time
        )

    def _versions_of(self, table: Scan, query: Query) -> tuple[Step, tuple[Term, ...]] | None:
        """Return the step that gives a table's versions, and its terms for the table's columns.

        None means that the table's own changes are its versions, as those of an aggregate are.
        """
        top = top_n_of(query.root)
        if top and self._keeps_newest(table, top):
            if not all(isinstance(it, Scan | Filter | Project) for it in all_steps(top.input)):
                return None
        elif not is_made_of_versions(query.root):
            if has_table_join(query.root):
                raise self._refusal(table, "it joins a table with a subquery that has state")
            return None
        before, root = dict(self.computed), self._inlined(query.root)
        if table.source.time and not _keeps_time(table.source, replace(query, root=root)):
            if not top and any(isinstance(it, Filter | Join) for it in passing_steps(root)):
                raise self._refusal(table, "its TIMESTAMP is not that of the table that it reads")
            self.computed = before
            return None
        by_name = {output.name: output.term for output in query.outputs}
        terms = tuple(by_name[column.name] for column in table.source.columns)
        return _with_own_rows(table.source, root, terms) if top else (root, terms)

    def _keeps_newest(self, table: Step, top: TopN) -> bool:
        """Say whether a Top-N has a version for each record.

        Of two versions with one time the later arrival holds, so further sort keys are refused.
        """
        if keeps_newest(replace(top, by=top.by[:1])) and len(top.by) > 1:
            fix = "Order by the time alone. Of records with the same time, the last one holds."
            raise self._refusal(table, "its ORDER BY has more than the time", fix)
        return keeps_newest(top)

    def _refusal(self, table: Step, cause: str, fix: str = _JOIN_DECLARED_TABLES) -> AnalysisError:
        name = table.source.name if isinstance(table, Scan) else "a subquery"
        return AnalysisError(
            f"A join by time cannot tell which row of {name} held at a record's time: {cause}.",
            span=self._span,
            fix=fix,
        )


def _all_records(top: TopN) -> Step:
    """Return the records that a Top-1 ranks, each as a change of its table."""
    # A filter of a stream leaves out its null values, which delete nothing.
    records = Filter(is_table=False, key=(), input=top.input, condition=Value(BOOLEAN, True))
    ranks = {slot: Value(slot.type, 1) for slot in (top.slot, top.position)}
    step = add_columns(records, {**dict(zip(top.key, top.groups, strict=False)), **ranks})
    return replace(step, is_table=True, key=top.key)


def _with_own_rows(
    table: Source, records: Step, terms: tuple[Term, ...]
) -> tuple[Step, tuple[Term, ...]]:
    """Add a table's own changes. A new query may not read the records that those came from."""
    scan = scan_of(table)
    columns = tuple(Slot(slot.type, slot.name) for slot in scan.columns)
    key = tuple(columns[scan.columns.index(slot)] for slot in scan.key)
    branches, all_terms = (scan, records), (scan.columns, terms)
    return Union(
        is_table=True, key=key, branches=branches, terms=all_terms, columns=columns
    ), columns


def _keeps_time(table: Source, query: Query) -> bool:
    """Say whether a table's TIMESTAMP only names the time that its query's rows have anyway."""
    rule, (scan, *others) = table.time, scans(query.root)
    if rule is None or others or (first := scan.source.time) is None or rule.path[1:] or rule.more:
        return False
    term = next(output.term for output in query.outputs if output.name == rule.path[0])
    is_copy = is_row_time(passed_on(term, query.root), scan)
    return is_copy and replace(rule, path=first.path) == first
