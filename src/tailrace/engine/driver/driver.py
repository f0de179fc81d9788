"""One run of some scripts, from their sources to their sinks.

1. Making a driver checks the `--input` and `--output` arguments. Nothing is written yet.
2. Entering it connects the sources and sinks, and inserts the scripts' own rows.
3. `read` reads the sources that have an end, one after another, and then the live ones together.
4. Leaving it stops the sources, answers a pull query, and writes all that is left.

In memory, a sink gets its rows as they are made, any failure ends the run, and the end of all input
closes every window. With a data folder, each sink follows a log in a thread of its own, and a
source or a sink that fails is tried again.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from threading import Thread
from typing import Self

from msgspec.structs import replace

from tailrace.connectors.protocols import POLL_SECONDS, Source
from tailrace.dataflow.time_order import is_read_in_time_order
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.bindings import Bindings
from tailrace.engine.driver.outputs import Outputs
from tailrace.engine.driver.readers import SourceReader
from tailrace.engine.driver.retries import Retries
from tailrace.engine.driver.supervisor import Job, Supervisor, start
from tailrace.engine.engine import Engine
from tailrace.engine.scripts.runner import ScriptRunner


class Driver:
    def __init__(
        self,
        engine: Engine,
        scripts: ScriptRunner,
        arguments: Arguments,
        *,
        on_failure: Callable[[Exception], None] | None = None,
    ) -> None:
        """A server gives `on_failure`, and does not call `read`: entering starts the sources.

        `on_failure` is told of a source or a sink that has stopped for good. Without it, that stops
        the run, and the error is raised on leaving.
        """
        self.engine, self._scripts = engine, scripts
        self._is_server, self._is_durable = on_failure is not None, engine.backend.is_durable
        arguments = replace(arguments, follows=arguments.follows or self._is_server)
        with engine.transaction():
            self.bindings = bindings = Bindings(engine, scripts.last, arguments, self._is_ending)
            if not self._is_server:
                engine.graph.bounded = not (self._is_durable or bindings.is_live)
            if bindings.files:
                bindings.files.has_engine_alone = len(bindings.sources) == 1 and not self._is_server
            has_end = not (arguments.follows or bindings.is_live)
            self.outputs = Outputs(engine, bindings.sinks, self._is_ending, has_end=has_end)
            has_only_files = len(bindings.sources) == 1 and not scripts.has_inserts
            if engine.graph.bounded and bindings.files and has_only_files:
                topics = {each.topic for each in bindings.files.files}
                engine.graph.file_topics = {
                    topic: is_read_in_time_order(engine.graph, topic) for topic in topics
                }
        self._supervisor = Supervisor(engine, on_failure, is_live=bindings.is_live)
        self.failures = self._supervisor.failures
        sources = sorted(bindings.sources, key=_place_of)
        self._readers = [SourceReader(engine, each, place) for place, each in enumerate(sources)]
        if len(brokers := [each for each in self._readers if each.source.backlog]) > 1:
            from tailrace.engine.driver.broker_merge import BrokerMerges  # Few runs need it.

            merges = BrokerMerges(engine, brokers)
            for reader in brokers:
                reader.find_merge = partial(merges.of, reader)
        self._reading: list[Thread] = []
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self.outputs.abandon)
            self.outputs.connect()
            for reader in self._readers:
                self.engine.ticker.backlog_checks.append(reader.is_behind)
                reader.open()
                stack.callback(reader.close)
            for writer in self.outputs.start():
                job = self._supervisor.writing(writer, self.bindings.refusals[writer.sink])
                stack.callback(start(job).join)
            stack.callback(self._stop_writers)
            self._scripts.insert()
            if self._is_server:
                self._reading = [start(self._job_of(reader)) for reader in self._readers]
                for reader in self._readers:  # No client's record may be joined before these.
                    if reader.source.is_lookup:
                        reader.lets_others_start.wait()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._supervisor.stops_reading = True
        if kind is KeyboardInterrupt:  # Whoever interrupts a second time will not wait for a sink.
            return
        with self._stack:
            for thread in self._reading:
                thread.join()
            if kind is None and (self._is_server or not self.failures):
                is_partial = self._supervisor.is_interrupted and self.is_unfinished
                self.outputs.complete(answers=self.bindings.is_live or not is_partial)
        if kind is None and self.failures and not self._is_server:
            raise self.failures[0]

    @property
    def is_unfinished(self) -> bool:
        """Whether a source that has an end has not been read to it."""
        return any(not (each.source.is_live or each.has_ended) for each in self._readers)

    def wait_until_loaded(self) -> None:
        """For a server: return once each source has read what was there, or has failed."""
        for reader in self._readers:
            reader.lets_others_start.wait()

    def stop(self) -> None:
        """End the run after the batch in hand, closing no window. A signal handler may call it."""
        self._supervisor.is_interrupted = True

    def is_stopping(self) -> bool:
        is_full = not self._is_server and self.outputs.is_full
        return is_full or self._supervisor.is_interrupted or self._supervisor.stops_reading

    def read(self, on_progress: Job = lambda: None) -> None:
        """Return once all sources have ended, or `stop` was called, or every LIMIT is reached."""
        if len(self._readers) == 1 and not self.bindings.is_live:  # This needs no thread.
            self._job_of(self._readers[0], on_progress)()
        else:
            self._reading = [start(self._job_of(reader)) for reader in self._readers]
        # In memory the engine has no ticker, as a tick writes to the sinks, and that can fail.
        ticks = not self._is_durable and self.engine.graph.has_idle_timeout()
        threads = list(zip(self._reading, self._readers, strict=False))
        for thread in [each for each, at in threads if not at.source.is_lookup] or self._reading:
            while thread.is_alive():
                thread.join(POLL_SECONDS)
                on_progress()
                if ticks and self.bindings.is_live:
                    self._tick()
        if any(each.source.is_lookup for each in self._readers):  # They end with the others.
            self._supervisor.stops_reading = True
            for thread in self._reading:
                thread.join()
        has_more = self.bindings.is_live or self.is_unfinished or self.failures
        if not (self._is_durable or (self._supervisor.is_interrupted and has_more)):
            self.engine.finish()

    def _job_of(self, reader: SourceReader, on_turn: Job = lambda: None) -> Job:
        return self._supervisor.reading(reader, partial(self._read_in_turn, reader, on_turn))

    def _read_in_turn(self, reader: SourceReader, on_turn: Job, retries: Retries) -> None:
        place, backlog = self._readers.index(reader), reader.source.backlog
        for earlier in self._readers[:place]:
            while not earlier.lets_others_start.wait(POLL_SECONDS):
                if backlog and backlog.files and not earlier.source.backlog:
                    break
        if any(each.source.backlog for each in self._readers[place + 1 :]):
            from tailrace.engine.driver.backlogs import merge_with_backlogs  # Few runs need it.

            later = self._readers[place + 1 :]
            merge_with_backlogs(self.engine, reader, later, self.is_stopping, retries)
        reader.read(self.is_stopping, retries, on_turn)

    def _tick(self) -> None:
        with self.engine.lock:
            if not self.is_stopping() and self.engine.ticker.is_quiet():
                self.engine.tick()

    def _stop_writers(self) -> None:
        self._supervisor.stops_writing = True
        for writer in self.outputs.writers:
            writer.wake()

    def _is_ending(self) -> bool:
        if self._is_durable or self._is_server:
            return self._supervisor.stops_reading or self._supervisor.stops_writing
        is_stopped = self._supervisor.is_interrupted or self._supervisor.stops_reading
        return is_stopped or not self.bindings.is_live


def _place_of(source: Source) -> tuple[bool, bool]:
    """Lookup tables are read first, then what is there already, and then live input."""
    return not source.is_lookup, source.is_live and not source.is_loading
