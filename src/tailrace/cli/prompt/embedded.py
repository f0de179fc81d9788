"""An engine in the shell's own process. Rows are printed as it makes them, so none pile up."""

import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from tailrace.api.connection import connect
from tailrace.cli.prompt.views import View
from tailrace.cli.reports import remark, show_skip
from tailrace.dataflow.dict_rows import dict_collector
from tailrace.engine.engine import Engine
from tailrace.engine.listings import answer
from tailrace.engine.pull import about_skipped
from tailrace.engine.push import about_passed_over, push_start_ms
from tailrace.engine.scripts.runner import run_scripts
from tailrace.formats.frames import Row, Rows
from tailrace.model.errors import Script
from tailrace.model.records import Skip
from tailrace.plan.actions import PullQuery, PushQuery
from tailrace.plan.analysis import result_columns
from tailrace.sql.statements import Print, Statement

_SKIPS_SHOWN = 3  # For each statement.


class Embedded:
    """Runs the shell's statements on an engine in memory, or on a data folder."""

    is_shared = False

    def __init__(
        self,
        folder: str | None,
        functions: Sequence[str],
        variables: Mapping[str, str],
        max_memory: int,
    ) -> None:
        self.place = "in memory" if folder is None else f"on {folder}"
        self._is_durable = folder is not None
        self._variables = variables
        self._is_interrupted = False
        self._skips = 0
        self._db = connect(folder, max_memory=max_memory)
        self._engine = engine = self._db.engine
        engine.log.on_example, engine.log.on_skip = None, self._on_skip
        engine.log.on_warning = lambda message: remark(f"warning: {message}")
        for path in functions:  # Before any transaction, which plans the stored queries.
            engine.functions.load(path)

    def prepare(self, scripts: Sequence[Script], new_view: Callable[[], View]) -> Sequence[Script]:
        """Run start-up scripts on a data folder, which skips the statements it has run before."""
        if not (self._is_durable and scripts):
            return scripts
        ran = run_scripts(self._engine, scripts, self._variables)
        for rows in ran.answers:
            _list(rows, new_view())
        if not isinstance(ran.last, str | None):
            remark("With --data, a start-up script's SELECT is not shown. Type it at the prompt.")
        return []

    def execute(self, script: Script, view: View) -> None:
        self._skips = 0
        (statement,) = self._engine.parse(script, (), self._variables)
        pull = None
        with self._shielded(), self._engine.transaction(statement) as engine:
            outcome = engine.execute(statement)
            if isinstance(outcome, PullQuery):
                view.begin(result_columns(outcome.query))
                pull = engine.pulls.open(outcome, dict_collector(outcome.query, view.rows))
            elif isinstance(outcome, PushQuery | Print):
                self._push(engine, statement, view)
            elif not isinstance(outcome, str):
                _list(answer(engine, outcome), view)
        if pull:
            try:
                pull.run()  # It changes nothing, so Ctrl-C may end it anywhere.
            except KeyboardInterrupt:
                remark("The query was cancelled, so its rows are not complete.")
                raise
        if isinstance(outcome, PullQuery):
            view.end()
        elif isinstance(outcome, str):
            view.say(outcome)  # Only now has it been committed.
        if pull and pull.skipped:
            remark(about_skipped(pull.skipped))
        if self._skips > _SKIPS_SHOWN:
            remark(f"{self._skips - _SKIPS_SHOWN:,} more records were logged like these.")

    def listing(self, sql: str) -> list[Row]:
        return self._db.query(sql)

    def close(self) -> None:
        self._db.close()

    def _push(self, engine: Engine, statement: Statement, view: View) -> None:
        def deliver(rows: list[Row]) -> None:
            view.rows(rows)
            if self._is_interrupted:
                collector.remaining = 0
            if collector.remaining == 0:
                view.end()

        def stop() -> None:
            with engine.lock:
                engine.transients.stop(transient.id)

        query, start_ms = engine.plan_push(statement), push_start_ms(engine.properties, statement)
        collector = dict_collector(query, deliver)
        collector.end = view.end
        view.begin(result_columns(query), is_push=True)
        transient = engine.transients.subscribe(query, collector, start_ms)
        view.on_stop = stop
        if transient.passed_over:
            remark(about_passed_over(transient.passed_over))
        if query.limit == 0:
            view.end()

    @contextmanager
    def _shielded(self) -> Iterator[None]:
        """Delay Ctrl-C until the transaction has ended. A second Ctrl-C interrupts at once."""

        def note(*_: object) -> None:
            if self._is_interrupted:
                raise KeyboardInterrupt
            self._is_interrupted = True

        before = signal.signal(signal.SIGINT, note)
        try:
            yield
            if self._is_interrupted:
                raise KeyboardInterrupt
        finally:
            self._is_interrupted = False
            signal.signal(signal.SIGINT, before)

    def _on_skip(self, entry: Skip) -> None:
        self._skips += 1
        if self._skips <= _SKIPS_SHOWN:
            show_skip(entry)


def _list(rows: Rows, view: View) -> None:
    view.listing(rows, [column.name for column in rows.columns])
