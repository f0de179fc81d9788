"""Attaches a run's sinks to its queries."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from tailrace.connectors.protocols import Deliver, Sink, Transactional
from tailrace.dataflow.collectors import Collector
from tailrace.engine.backend import OutputOffsets
from tailrace.engine.driver.retries import Retries
from tailrace.engine.driver.supervisor import is_worth_waiting
from tailrace.engine.driver.writers import SinkWriter
from tailrace.engine.engine import Engine
from tailrace.engine.row_buffer import RowBuffer
from tailrace.model.errors import UsageError
from tailrace.plan.actions import PullQuery
from tailrace.plan.steps import Query

if TYPE_CHECKING:
    from tailrace.engine.driver.pulls import Recordings


class Outputs:
    """A sink follows a data folder's log. In memory or for a pull query, it gets rows at once."""

    def __init__(
        self,
        engine: Engine,
        sinks: Sequence[tuple[Query | PullQuery, Sink]],
        is_ending: Callable[[], bool],
        *,
        has_end: bool,
    ) -> None:
        """Call it inside a transaction. `has_end` says that no input is live."""
        self._is_ending, self._has_end = is_ending, has_end
        self._held: dict[Sink, RowBuffer] = {}  # The rows of sinks that take them all at the end.
        self.writers: list[SinkWriter] = []
        self.direct: list[tuple[Collector, Sink]] = []
        self.pulls: list[tuple[PullQuery, Collector]] = []  # They are run at the end.
        self._engine, self._offsets = engine, engine.backend.output_offsets
        self._transients: list[str] = []  # The ids of the direct sinks' queries.
        self._recordings: Recordings | None = None
        if self._offsets:
            followers = [sink for what, sink in sinks if not isinstance(what, PullQuery)]
            _follow_new_options(self._offsets, followers, engine.log.warn)
        for what, sink in sinks:
            if self._offsets and not isinstance(what, PullQuery):
                self.writers.append(SinkWriter(engine, self._offsets, what, sink))
            else:
                self._attach_directly(what, sink)
        if len({each.sink.key for each in self.writers}) < len(self.writers):
            raise UsageError("The same --output is given twice.")
        if self.pulls and not self._offsets:
            from tailrace.engine.driver import pulls  # Few runs need it.

            self._recordings = pulls.Recordings(engine)
            self.pulls = pulls.prepare_pulls(engine, self.pulls, self._recordings)
        self._collectors = [each for each, _ in self.direct] + [w.collector for w in self.writers]

    @property
    def is_full(self) -> bool:
        """Whether every query has reached its LIMIT."""
        return bool(self._collectors) and all(each.remaining == 0 for each in self._collectors)

    def connect(self) -> None:
        """In memory, rows cannot wait for a sink. So it has to be there before any is made."""
        if not self._offsets:
            for _, sink in self.direct:
                sink.connect()

    def start(self) -> list[SinkWriter]:
        """Have the logs keep rows for these writers, and for no others."""
        if self._offsets:
            with self._engine.transaction():
                for writer in self.writers:
                    writer.start()
                self._offsets.keep_only([writer.sink.key for writer in self.writers])
        return self.writers

    def complete(self, *, answers: bool) -> None:
        """Close the direct sinks. With `answers`, first give them the pull query's rows."""
        if self._offsets and not answers:  # An earlier run's answer stays as it is.
            return
        for _, sink in self.direct:
            sink.connect()
        for action, collector in self.pulls if answers else ():
            with self._engine.transaction() as engine:
                snapshot = self._recordings.snapshot if self._recordings else None
                pull = engine.pulls.open(action, collector, snapshot=snapshot)
            if pull:
                pull.run()
        with ExitStack() as stack:
            for _, sink in reversed(self.direct):
                stack.callback(self._try, sink, sink.close, sink.close)
                if sink in self._held:
                    stack.callback(self._write_held, sink, is_whole=answers)

    def abandon(self) -> None:
        for _, sink in self.direct:
            sink.abandon()

    def detach(self) -> None:
        """Stop the direct sinks' queries, for an engine that goes on without them."""
        with self._engine.lock:
            for each in self._transients:
                self._engine.transients.stop(each)

    def _try(self, sink: Sink, step: Callable[[], object], again: Callable[[], object]) -> None:
        """No log keeps a direct sink's rows, so the run waits while that is tried again."""

        def gives_up(error: Exception, seconds: float) -> bool:
            waited_seconds = seconds if self._is_ending() else 0
            return not (sink.retries_in_memory and is_worth_waiting(error, waited_seconds))

        Retries(f"output {sink.name}", gives_up, self._engine.log.report).run(step, again)

    def _write_held(self, sink: Sink, *, is_whole: bool) -> None:
        """A run that is cut short appends nothing, so that it can just be run again."""
        assert isinstance(sink, Transactional)
        if is_whole:
            write = partial(sink.write_at_once, self._held[sink], self._held[sink].count)
            self._try(sink, write, write)
        else:
            self._engine.log.warn(f"The run was stopped, so {sink.name} gets none of its rows.")

    def _attach_directly(self, what: Query | PullQuery, sink: Sink) -> None:
        sink.open(None, lambda offset: None)

        def write(rows: Sequence[Any]) -> None:
            self._try(sink, partial(sink.write, rows), sink.flush)

        deliver: Deliver = write
        appends = isinstance(sink, Transactional) and not sink.is_copy_of_table
        if appends and (self._has_end or isinstance(what, PullQuery)):
            deliver = self._held.setdefault(sink, RowBuffer()).add
        collector = sink.collector(what.query if isinstance(what, PullQuery) else what, deliver)
        self.direct.append((collector, sink))
        if isinstance(what, PullQuery):
            self.pulls.append((what, collector))
        else:
            self._transients.append(self._engine.transients.subscribe(what, collector, None).id)


def _follow_new_options(
    offsets: OutputOffsets, sinks: Sequence[Sink], warn: Callable[[str], None]
) -> None:
    """A sink whose options have changed keeps its offset, and the rows that wait for it."""
    stored, keys = offsets.names(), {sink.key for sink in sinks}
    new = [sink for sink in sinks if sink.key not in stored]
    for sink in new:
        if not (former := [key for key in stored if key not in keys and sink.had_key(key)]):
            continue
        if len(former) > 1 or sum(each.had_key(former[0]) for each in new) > 1:
            cause = f"{sink.name} has new options, and it is not clear which offset is whose."
            fix = "Name all its outputs as before, and change the options of one in each run."
            raise UsageError(cause, fix=fix)
        offsets.rename(former[0], sink.key)
        warn(f"{sink.name} has new options. It goes on from the offset that it had before.")
