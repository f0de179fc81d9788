"""A run: scripts, over files and pipes, from start to end.

All queries start first; then come the scripts' INSERTs, then the inputs. The end of all input
closes every window, and a pull query runs after that.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tailrace.compile.graph import Outlet, Running, result_columns
from tailrace.compile.layouts import Layout
from tailrace.compile.sinks import deletion_outputs
from tailrace.connectors.files import Output, OutputFormat, open_input, open_output
from tailrace.model.errors import AnalysisError, DataError, Script, Span, UsageError
from tailrace.plan.actions import InsertRows, PullQuery, PushQuery, PutSource, StartInsert
from tailrace.plan.builders import select_all
from tailrace.plan.steps import Query, scans
from tailrace.runtime.bindings import input_binding, split_binding
from tailrace.runtime.coalescing import coalesce
from tailrace.runtime.engine import Engine
from tailrace.runtime.feeds import Feed, rounds
from tailrace.runtime.splitting import plan_split
from tailrace.runtime.tables import keep_table, pull, stored_records
from tailrace.sql.statements import Create, InsertSelect, InsertValues, Print, Statement

if TYPE_CHECKING:
    from tailrace.formats.frames import Rows

# Is told how many bytes of how many have been read.
Progress = Callable[[int, int], None]


class Job:
    def __init__(self) -> None:
        self.engine = Engine(keeps_tables=False)
        self.answers: list[Rows] = []  # Of SHOW, DESCRIBE and EXPLAIN.
        self.locations: list[str] = []  # Of the outputs.
        self.feeds: list[Feed] = []
        self.outputs: list[tuple[Outlet, Output]] = []
        self.last: Query | PullQuery | str | None = None  # The last query, or the name it fills.
        self._inserts: list[tuple[InsertRows, Span]] = []
        self.pulls: list[tuple[PullQuery, Outlet]] = []

    def load(self, script: Script, variables: Mapping[str, str]) -> None:
        for statement in self.engine.parse(script, (), variables):
            self._execute(statement)

    def bind(
        self, inputs: Sequence[str], outputs: Sequence[str], format_: OutputFormat | None
    ) -> None:
        engine = self.engine
        sources = [input_binding(engine.catalog, binding) for binding in inputs]
        if [location for _, location in sources].count("-") > 1:
            raise UsageError("Standard input can be read only once.")
        files = [each for _, location in sources for each in open_input(location, (), ())]
        engine.graph.bounded = not any(each.live for each in files)
        sinks = [split_binding(engine.catalog, binding) for binding in outputs]
        for source, location in sinks or ([(None, "-")] if self.last else []):
            self._open_output(source.name if source else self.last, location, format_)
        self._prepare_pulls()
        layouts: dict[str, Layout] = {}
        for topic, location in sources:
            layout = layouts[topic] = layouts.get(topic) or engine.program.layout(topic)
            opened = open_input(location, layout.fields, layout.column_names)
            self.feeds += [Feed(engine, topic, each, layout) for each in opened]

    def run(self, workers: int | None = None, progress: Progress | None = None) -> None:
        engine = self.engine
        inserts = [
            (action.target.name, engine.records(self._retargeted(action, span), span), span)
            for action, span in self._inserts
        ]
        for insert in inserts:
            engine.insert(*insert)
        if not self._read_files(workers, progress):
            if live := [feed for feed in self.feeds if feed.input.live]:
                from tailrace.runtime.live import follow

                follow(engine, live, self._is_done)
            engine.finish()
        for action, outlet in self.pulls:
            channel = engine.graph.channels[scans(action.query.root)[0].source.name]
            for _ in pull(engine, action, outlet, stored_records(channel, action.keys)):
                pass
        self.close()

    def close(self) -> None:
        for _, output in self.outputs:
            output.close()

    def _execute(self, statement: Statement) -> None:
        engine, span = self.engine, statement.span
        if isinstance(statement, Create | InsertSelect | InsertValues):
            action = engine.plan(statement)
            if isinstance(action, InsertRows):
                self._inserts.append((action, span))
                return
            engine.apply(action, span)
            if isinstance(action, StartInsert):
                self._set_last(action.target.name)
            elif isinstance(action, PutSource) and action.query is not None:
                self._set_last(action.source.name)
            return
        outcome = engine.execute(statement)
        if isinstance(outcome, Print):
            from tailrace.runtime.pushing import print_query

            self._set_last(print_query(engine, outcome))
        elif isinstance(outcome, PushQuery | PullQuery):
            self._set_last(outcome.query if isinstance(outcome, PushQuery) else outcome)
        elif not isinstance(outcome, str):
            from tailrace.runtime.listings import answer

            self.answers.append(answer(engine, outcome))

    def _set_last(self, last: Query | PullQuery | str) -> None:
        if isinstance(self.last, Query | PullQuery):
            span = self.last.span if isinstance(self.last, Query) else self.last.query.span
            self.engine.log.warn(
                f"{span}: This query is not run, as only a script's last query is written. "
                "To keep its rows, make it CREATE ... AS SELECT, and add --output TOPIC=FILE."
            )
        self.last = last

    def _retargeted(self, action: InsertRows, span: Span) -> InsertRows:
        """INSERTs wait until the script has been read, by when their target may have changed."""
        target = self.engine.catalog.sources.get(action.target.name)
        if target is None or not set(action.target.columns) <= set(target.columns):
            cause = f"{action.target.name} is dropped later on, and INSERTs run after all else."
            raise AnalysisError(cause, span=span, fix="Remove the INSERT or the DROP.")
        return InsertRows(target, action.rows)

    def _open_output(
        self, what: Query | PullQuery | str | None, location: str, format_: OutputFormat | None
    ) -> None:
        sources = self.engine.catalog.sources
        if isinstance(what, str):
            what = select_all(sources[what]) if what in sources else None
        if what is None:
            raise UsageError(f"The script has no query to write to {location}.")
        query = what.query if isinstance(what, PullQuery) else what
        for scan in scans(query.root):
            if scan.source.name not in sources:
                raise AnalysisError(
                    f"{scan.source.name} is dropped before this query runs.", span=query.span
                )
        deletes = not isinstance(what, PullQuery) and self.engine.graph.may_delete(query)
        deletion = [each.name for each in deletion_outputs(query)]
        output = open_output(
            location, format_, result_columns(query), deletion if deletes else (), deletes=deletes
        )
        outlet = Outlet(query, output.row, output.deletion, partial(_write, output))
        self.outputs.append((outlet, output))
        self.locations.append(location)
        if isinstance(what, PullQuery):
            self.pulls.append((what, outlet))
        else:
            self.engine.subscribe(query, outlet)

    def _prepare_pulls(self) -> None:
        """A pull query reads rows as they come if each comes just once, and else kept ones."""
        engine, graph = self.engine, self.engine.graph
        readers: list[Running] = [
            engine.subscribe(action.query, outlet) for action, outlet in self.pulls
        ]
        if graph.bounded:
            coalesce(graph, readers)
        pulls, self.pulls = self.pulls, []
        for running, (action, outlet) in zip(readers, pulls, strict=True):
            scan = scans(action.query.root)[0]
            expires = scan.source.window is not None and scan.source.window.retention_ms is not None
            if scan.is_table and (
                expires or not graph.bounded or not graph.is_settled(running, scan)
            ):
                engine.stop(running)
                keep_table(graph.channels[scan.source.name], bounded=graph.bounded)
                self.pulls.append((action, outlet))
        engine.changed()

    def _read_files(self, workers: int | None, progress: Progress | None) -> bool:
        """Return True if workers have read all input, and so have also finished the engine."""
        engine = self.engine
        files = sorted((f for f in self.feeds if not f.input.live), key=lambda f: not f.is_table)
        groups = [[feed] for feed in files if feed.is_table and not feed.is_timed]
        groups += filter(None, [[feed for feed in files if feed.is_timed]])
        groups += [[feed] for feed in files if not feed.is_table and not feed.is_timed]
        total = sum(feed.input.size or 0 for feed in files)

        def report(shares: int = 1) -> None:
            if progress:
                progress(min(total, shares * sum(feed.input.done for feed in files)), total)

        may_split = len(files) == len(self.feeds) and all(out.splittable for _, out in self.outputs)
        for group in groups:
            is_last = may_split and group is groups[-1] and not self.pulls
            if split := is_last and plan_split(engine.graph, group, workers):
                from tailrace.runtime.workers import Team

                Team(engine, group, self.outputs, split).run(partial(report, len(split.shares) + 1))
                return True
            for _ in rounds(engine, group):
                report()
                if self._is_done():
                    return False
        return False

    def _is_done(self) -> bool:
        return bool(self.outputs) and all(outlet.remaining == 0 for outlet, _ in self.outputs)

    def check_used(self) -> None:
        tally = self.engine.log.tally
        for name in (feed.input.name for feed in self.feeds):
            if tally["dropped", name] >= tally["read", name] > 0:
                raise DataError(f"No record of {name} could be used.")


def _write(output: Output, rows: list[object]) -> None:
    output.write(output.encode(rows))


def check_distinct(inputs: Sequence[str], outputs: Sequence[str]) -> None:
    taken = set(map(os.path.realpath, inputs))
    for location in outputs:
        path = os.path.realpath(os.path.expanduser(location))
        if location != "-" and path in taken and path != os.devnull:
            raise UsageError(
                f"{location} is written and also read, or written twice.",
                fix="Write to another file.",
            )
        taken.add(path)
