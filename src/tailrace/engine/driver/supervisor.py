"""Runs a driver's readers and writers, and decides what a failure of one of them means."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Thread

from tailrace.engine.driver.readers import SourceReader
from tailrace.engine.driver.refusals import Refusals
from tailrace.engine.driver.retries import GivesUp, Retries
from tailrace.engine.driver.writers import SinkWriter
from tailrace.engine.engine import Engine
from tailrace.model.errors import DataError, StorageError

# How long a run that would end by itself waits for a full disk or an absent Kafka.
_PATIENCE_SECONDS = 15

Job = Callable[[], None]


class Supervisor:
    """With `on_failure`, the run is a server's: it tries again whatever the error is."""

    def __init__(
        self, engine: Engine, on_failure: Callable[[Exception], None] | None, *, is_live: bool
    ) -> None:
        self.failures: list[Exception] = []
        self.is_interrupted = False  # By a signal, or by a failure.
        self.stops_reading = False
        self.stops_writing = False  # Once all that has been committed is written.
        self._engine, self._on_failure, self._is_live = engine, on_failure, is_live

    def reading(self, reader: SourceReader, read: Callable[[Retries], None]) -> Job:
        source = reader.source
        for name in source.names:
            self._engine.health.watch(f"input {name}", partial(source.fault, name))
        return self._job("input", source.names, partial(self._reader_gives_up, reader), read)

    def writing(self, writer: SinkWriter, refusals: Refusals) -> Job:
        for check in writer.sink.fault, refusals.fault:
            self._engine.health.watch(f"output {writer.sink.name}", check)
        write = partial(writer.write, lambda: self.stops_writing)
        return self._job("output", [writer.sink.name], self._writer_gives_up, write)

    def _job(
        self, kind: str, names: Sequence[str], gives_up: GivesUp, work: Callable[[Retries], None]
    ) -> Job:
        retries = Retries(f"{kind} {', '.join(names)}", gives_up, self._engine.log.report)
        for name in names:
            self._engine.health.watch(f"{kind} {name}", retries.fault)

        def run() -> None:
            try:
                work(retries)
            except Exception as error:
                retries.end(error)
                self.failures.append(error)
                if self._on_failure is None:
                    self.is_interrupted = True
                else:
                    self._on_failure(error)

        return run

    def _reader_gives_up(self, reader: SourceReader, error: Exception, seconds: float) -> bool:
        is_over = self.is_interrupted or self.stops_reading or reader.has_ended
        if is_over or not self._engine.backend.is_durable:  # Memory cannot undo half a batch.
            return True
        if self._on_failure is not None:
            return False
        if self._is_live and isinstance(error, DataError):
            return not (reader.source.is_live or error.may_pass or isinstance(error, StorageError))
        return not is_worth_waiting(error, seconds)

    def _writer_gives_up(self, error: Exception, seconds: float) -> bool:
        if not self.stops_writing:
            return self._on_failure is None and not isinstance(error, DataError)
        is_hurried = self.is_interrupted or self._on_failure is not None
        return is_hurried or not is_worth_waiting(error, seconds)


def start(job: Job) -> Thread:
    thread = Thread(target=job, name="driver", daemon=True)
    thread.start()
    return thread


def is_worth_waiting(error: Exception, seconds: float) -> bool:
    return isinstance(error, DataError) and error.may_pass and seconds < _PATIENCE_SECONDS
