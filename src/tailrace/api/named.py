"""Named subscriptions, which go on after a restart from the last row that the caller dealt with.

One is an output whose sink is the caller. It follows a log from a committed offset, and the log
keeps what it has yet to get. A query that has state runs as a stream of its own.

An output's offset is a block of the log, and a block gives many rows. So the number of rows after
that block that have been dealt with is stored too, and that many are left out at the next start.
"""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from time import monotonic
from typing import Any

from tailrace.api.results import Subscription
from tailrace.engine.backend import SUBSCRIPTION_PREFIX, OutputOffsets
from tailrace.engine.engine import Engine
from tailrace.engine.push import TransientQuery, passed_over, push_start_ms
from tailrace.engine.scripts.hidden import has_state, run_as_stream
from tailrace.engine.stored_queries import store_statement
from tailrace.formats.frames import Row
from tailrace.model.errors import Script, UsageError, suggest
from tailrace.plan.steps import Query
from tailrace.sql.statements import Statement

_COMMIT_EVERY_SECONDS = 1.0


class NamedSubscription(Subscription):
    """A row counts as dealt with once the caller asks for more, commits, or closes."""

    _transient: TransientQuery

    def __init__(
        self, engine: Engine, name: str, query: Query, make: Callable[[Row], Any] | None
    ) -> None:
        super().__init__(query, make)
        self._engine, self._offsets, self._name = engine, _offsets_of(engine), name
        self._key, self._query, self._digest = SUBSCRIPTION_PREFIX + name, query, ""
        self._has_news, self.is_closed = True, False
        self._to_leave_out = 0
        # These count rows as `_given` does, in which the first row of this run is number 0.
        self._at_block = 0  # The rows before the stored block's end.
        self._saved = 0  # Those that the stored offset covers.
        self._saved_at = monotonic()

    def start(self, statement: Statement) -> None:
        engine, query = self._engine, self._query
        with engine.transaction():
            self._digest = _digest(engine, statement)
            digest, done = self._offsets.sink_offset(self._key) or (None, 0)
            if digest not in (None, self._digest):
                fix = f"Choose another name, or call unsubscribe({self._name!r}) first."
                raise UsageError(f"The subscription {self._name} has another query.", fix=fix)
            if query.limit is not None or query.interval != 1:
                raise UsageError("A named subscription can have no LIMIT or INTERVAL.")
            start_ms = push_start_ms(engine.properties, statement)
            self.passed_over = 0 if digest else passed_over(engine.backend, query, start_ms)
            if has_state(query):
                query = run_as_stream(engine, statement, query, _stream_name(self._name))
                start_ms = start_ms and 0  # The stream's own query starts at that time.
        # By now that stream has its tables' history, which one that starts from now passes over.
        with engine.transaction():
            self._to_leave_out = done if self._offsets.is_held(self._key) else 0
            self._at_block = -self._to_leave_out
            read = partial(self._offsets.open_reader, self._key, start_ms=start_ms, log=engine.log)
            self._transient = engine.transients.open_with(query, self.collector, read)
            self._save()

    def commit(self) -> None:
        """Store that all the rows which have been read are dealt with."""
        self._done = self._given
        with self._engine.transaction():
            self._save()

    def close(self) -> None:
        """Commit and stop. Rows that have not been read wait for the next `subscribe`."""
        self.__exit__(None)

    def __exit__(self, *exception: object) -> None:
        """After an exception, the rows that were read last are given again at the next start."""
        with self._engine.lock:
            if self.is_closed:
                return
            with self._changed:
                self.is_closed, self._has_news = True, False
                self._done = self._done if exception[0] else self._given
            try:
                with self._engine.transaction():
                    self._save()
            finally:
                with self._changed:
                    self._rows.clear()
                self._engine.transients.stop(self._transient.id)

    def _must_read(self) -> bool:
        if self.is_closed:
            return False
        if not self._rows:
            return self._has_news or self._done > self._saved
        return self._done > self._saved and monotonic() > self._saved_at + _COMMIT_EVERY_SECONDS

    def _read(self) -> None:
        with self._engine.transaction() as engine:
            if self.is_closed:
                return
            self._save()
            if self._rows:
                return
            chunks = self._transient.fetch()
            self._has_news = bool(chunks)
            self._transient.process(chunks)
            if not (chunks or self._transient.is_stopped):
                engine.transients.when_ready(self._transient, self._on_news)

    def _save(self) -> None:
        with self._changed:
            done, is_all_done = self._done, not self._rows and self._done == self._given
        if is_all_done:
            self._at_block = done - self._to_leave_out
        self._offsets.save(self._key, [self._digest, done - self._at_block], advances=is_all_done)
        self._saved, self._saved_at = done, monotonic()

    def _deliver(self, rows: list[Row]) -> None:
        left_out = min(self._to_leave_out, len(rows))
        self._to_leave_out -= left_out
        super()._deliver(rows[left_out:])

    def _on_news(self) -> None:
        with self._changed:
            self._has_news = True
            self._wake()

    def _end(self) -> None:
        self._on_news()  # `finish` may have closed windows, whose rows are still in the log.
        super()._end()


def subscription_names(engine: Engine) -> list[str]:
    keys = engine.backend.output_offsets.names() if engine.backend.output_offsets else []
    prefix = SUBSCRIPTION_PREFIX
    return sorted(key.removeprefix(prefix) for key in keys if key.startswith(prefix))


def forget_subscription(engine: Engine, name: str) -> None:
    """It works even if the query's function is gone, as DROP does."""
    stream = _stream_name(name)
    (drop,) = engine.parse(
        Script("<unsubscribe>", f"DROP STREAM IF EXISTS `{stream}` DELETE TOPIC")
    )
    with engine.transaction(drop):
        if name not in (names := subscription_names(engine)):
            fix = suggest(name, names, "subscriptions")
            raise UsageError(f"There is no subscription {name}.", fix=fix)
        engine.execute(drop)
        _offsets_of(engine).forget(SUBSCRIPTION_PREFIX + name)


def _offsets_of(engine: Engine) -> OutputOffsets:
    if (offsets := engine.backend.output_offsets) is None:
        raise UsageError("A named subscription needs a data folder.", fix="Use connect(DIR).")
    return offsets


def _stream_name(name: str) -> str:
    return f"$SUBSCRIPTION_{sha256(name.encode()).hexdigest()[:12].upper()}"


def _digest(engine: Engine, statement: Statement) -> str:
    """It is the same for queries that differ only in their spaces and line breaks."""
    stored = store_statement(statement, engine.variables)
    parts = stored.text.split(), sorted(stored.variables.items()), stored.parameters
    return sha256(repr(parts).encode()).hexdigest()
