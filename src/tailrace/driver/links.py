"""The `--input` and `--output` bindings of a data folder, each run by a thread.

Files are read first, then pipes and subscriptions. On leaving, inputs stop, and then outputs write
all that has been committed. One that fails is tried again, and is reported as down meanwhile.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from threading import Event, Thread
from typing import TYPE_CHECKING, Self

from tailrace.connectors.file.paths import Output, OutputFormat, open_input
from tailrace.connectors.locations import check_distinct, is_kafka, is_mqtt
from tailrace.dataflow.graph import Collector
from tailrace.driver.bindings import input_bindings
from tailrace.driver.inputs import Files, Pipe
from tailrace.driver.job import Progress
from tailrace.driver.outputs import LogOutput
from tailrace.driver.retries import GivesUp, Retries
from tailrace.driver.sinks import open_sink, output_binding
from tailrace.engine.engine import Engine
from tailrace.engine.pull import pull
from tailrace.engine.scripts.hidden import behind
from tailrace.engine.scripts.runner import LastQuery
from tailrace.model.errors import DataError, UsageError
from tailrace.plan.actions import PullQuery

if TYPE_CHECKING:
    from tailrace.driver.kafka_links import KafkaInputs
    from tailrace.driver.subscriptions import Subscription

# How long a run that would end by itself waits for a full disk or an absent Kafka.
_PATIENCE_SECONDS = 15


class Links:
    """Making it checks the bindings, and entering it connects and starts them.

    A server gives `on_failure`. Its links are tried again whatever the error, and `on_failure` gets
    those that end in one. With none, the first link that gives up stops all inputs, and its error
    is raised on leaving. No output may be one of `protected`.
    """

    def __init__(
        self,
        engine: Engine,
        last: LastQuery,
        inputs: Sequence[str],
        outputs: Sequence[str],
        *,
        format_: OutputFormat | None = None,
        on_failure: Callable[[Exception], None] | None = None,
        protected: Sequence[str] = (),
    ) -> None:
        self.failures: list[Exception] = []
        self.locations: list[str] = []  # Of the outputs.
        self._engine, self._on_failure = engine, on_failure
        self._is_stopped = self._is_interrupted = self._is_ending = False
        self._file_locations: list[str] = []
        self._has_files_read = Event()
        self._pipes: list[Pipe] = []
        self._subscriptions: list[Subscription] = []
        self._kafka: KafkaInputs | None = None
        self._outputs: list[LogOutput] = []
        self._pulls: list[tuple[PullQuery, Output]] = []
        self._readers: list[Thread] = []
        self._stack = ExitStack()
        with engine.transaction():
            self._say = engine.log.report
            paths = self._bind_inputs(engine, inputs)
            self.files = Files(engine, paths)
            self.input_names = [path for _, path in paths]
            for binding in outputs:
                self._bind_output(engine, binding, last, format_)
        check_distinct([*protected, *self.input_names], self.locations)
        if len({each.key for each in self._outputs}) < len(self._outputs):
            raise UsageError("The same --output is given twice.")

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._engine.ticker.backlog_checks += [self.files.is_behind]
            self._engine.ticker.backlog_checks += [each.input.is_behind for each in self._pipes]
            for subscription in self._subscriptions:
                self._engine.ticker.backlog_checks.append(subscription.input.is_behind)
                subscription.connect()
                stack.callback(subscription.input.close)
            if self._kafka:
                self._kafka.check_apart([each.output for each in self._outputs])
                self._engine.ticker.backlog_checks.append(self._kafka.is_behind)
                with self._engine.transaction() as engine:
                    self._kafka.connect(engine.backend.metadata)
                stack.callback(self._kafka.close)
            self._start_outputs(stack)
            self._start_inputs(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is KeyboardInterrupt:  # Whoever interrupts will not wait for an output.
            self.stop()
            return
        self._stack.close()
        if self.failures and self._on_failure is None and kind is None:
            raise self.failures[0]

    @property
    def is_live(self) -> bool:
        return bool(self._pipes or self._subscriptions or (self._kafka and self._kafka.is_live))

    def stop(self) -> None:
        """Have the inputs stop. A signal handler may call this."""
        self._is_stopped = self._is_interrupted = True

    def wait(self, progress: Progress | None = None) -> None:
        """Return once all inputs have ended, or `stop` was called, or every LIMIT is reached."""
        for thread in self._readers:
            while thread.is_alive() and not self._is_stopped:
                thread.join(0.05)
                if progress and self.files.is_behind():
                    files = [feed.input for feed in self.files.feeds]
                    progress(sum(f.done for f in files), sum(f.size or 0 for f in files))

    def answer(self) -> None:
        """Write the pull query's rows, from the tables as they are now."""
        for action, output in self._pulls:
            collector = Collector(action.query, output.row, output.deletion, output.write_rows)
            with self._engine.transaction() as engine:
                for _ in pull(engine.backend, action, collector):
                    pass
            output.close()

    def _bind_inputs(self, engine: Engine, inputs: Sequence[str]) -> list[tuple[str, str]]:
        paths, bindings = [], input_bindings(engine.catalog, inputs)
        if topics := [each for each in bindings if is_kafka(each[1])]:
            from tailrace.driver.kafka_links import KafkaInputs

            self._kafka = KafkaInputs(engine.dataflow, topics)
        for topic, location in (each for each in bindings if each not in topics):
            if is_mqtt(location):
                from tailrace.driver.subscriptions import Subscription

                self._subscriptions.append(Subscription(engine, topic, location))
                continue
            for each in open_input(location, (), ()):
                if each.live or location == "-":
                    path = location if location == "-" else each.name
                    self._pipes.append(Pipe(engine, topic, path))
                else:
                    paths.append((topic, each.name))
                    if location not in self._file_locations:
                        self._file_locations.append(location)
        return paths

    def _bind_output(
        self, engine: Engine, binding: str, last: LastQuery, format_: OutputFormat | None
    ) -> None:
        what, location = output_binding(engine.catalog, binding, last)
        self.locations.append(location)
        if isinstance(what, PullQuery):
            output = open_sink(engine.graph, what, location, format_)
            output.check_replaceable()
            self._pulls.append((what, output))
        else:
            output = open_sink(engine.graph, behind(engine, what), location, format_)
            self._outputs.append(LogOutput(engine, what, output))

    def _start_outputs(self, stack: ExitStack) -> None:
        with self._engine.transaction() as engine:
            for output in self._outputs:
                output.start()
            offsets = engine.backend.output_offsets
            assert offsets is not None
            offsets.keep_only([output.key for output in self._outputs])
        for each in self._outputs:
            retries = self._retries("output", [each.output.name], self._output_gives_up)
            self._engine.health.watch(f"output {each.output.name}", each.output.fault)
            write = partial(each.write, on_full=self._stop_if_full)
            stack.callback(self._spawn(write, retries).join)
        stack.callback(self._end_outputs)

    def _end_outputs(self) -> None:
        self._is_ending = True
        for output in self._outputs:
            output.end()

    def _start_inputs(self, stack: ExitStack) -> None:
        self._start_input(self._file_locations, self._read_files)
        for each in self._subscriptions:
            self._engine.health.watch(f"input {each.input.name}", each.input.fault)
            self._start_input([each.input.name], partial(self._read, each))
        if kafka := self._kafka:
            for name, check in kafka.checks:
                self._engine.health.watch(f"input {name}", check)
            self._start_input([name for name, _ in kafka.checks], partial(self._read_kafka, kafka))
        for thread in self._readers:
            stack.callback(thread.join)
        # A pipe's thread may wait in a read for ever. It takes nothing in once it is stopped.
        for pipe in self._pipes:
            self._start_input([pipe.input.name], partial(self._read, pipe))
        stack.callback(self._stop_inputs)

    def _start_input(self, names: Sequence[str], read: Callable[[Retries], None]) -> None:
        self._readers.append(self._spawn(read, self._retries("input", names, self._input_gives_up)))

    def _stop_inputs(self) -> None:
        self._is_stopped = True

    def _read_files(self, retries: Retries) -> None:
        try:
            self.files.read(lambda: self._is_stopped, retries, self._has_files_read.set)
        finally:
            self._has_files_read.set()

    def _read(self, link: "Pipe | Subscription", retries: Retries) -> None:
        self._has_files_read.wait()
        try:
            link.read(lambda: self._is_stopped, retries)
        except UsageError:
            if not self._is_stopped:  # Else the connection has been closed meanwhile.
                raise

    def _read_kafka(self, kafka: "KafkaInputs", retries: Retries) -> None:
        def step(*, rewinds: bool = False) -> bool:
            with self._engine.transaction() as engine:
                if rewinds:
                    kafka.rewind(engine.backend.metadata)
                if runs := kafka.take():
                    engine.backend.atomically(lambda: kafka.put(runs, engine.backend.metadata))
            return bool(runs)

        def again() -> bool:
            """It works again only once it has committed records, or found that there are none."""
            has_read = step(rewinds=True)
            while not (has_read or self._is_stopped) and kafka.is_behind():
                kafka.rest()
                has_read = step()
            return has_read

        self._has_files_read.wait()
        while not (self._is_stopped or kafka.has_ended):
            if not retries.run(step, again):
                kafka.rest()

    def _stop_if_full(self) -> None:
        if self._on_failure is None and all(each.is_full for each in self._outputs):
            self._stop_inputs()

    def _retries(self, kind: str, names: Sequence[str], gives_up: GivesUp) -> Retries:
        retries = Retries(f"{kind} {', '.join(names)}", gives_up, self._say)
        for name in names:
            self._engine.health.watch(f"{kind} {name}", retries.fault)
        return retries

    def _input_gives_up(self, error: Exception, seconds: float) -> bool:
        if self._is_stopped or self._on_failure:
            return self._is_stopped
        if self.is_live and isinstance(error, DataError):
            return self.files.is_fault_of_a_file(error)
        return not _is_worth_waiting(error, seconds)

    def _output_gives_up(self, error: Exception, seconds: float) -> bool:
        if not self._is_ending:
            return self._on_failure is None and not isinstance(error, DataError)
        is_hurried = self._is_interrupted or self._on_failure is not None
        return is_hurried or not _is_worth_waiting(error, seconds)

    def _spawn(self, work: Callable[[Retries], None], retries: Retries) -> Thread:
        def run() -> None:
            try:
                work(retries)
            except Exception as error:
                retries.end(error)
                self.failures.append(error)
                if self._on_failure is None:
                    self.stop()
                else:
                    self._on_failure(error)

        thread = Thread(target=run, name="link", daemon=True)
        thread.start()
        return thread


def _is_worth_waiting(error: Exception, seconds: float) -> bool:
    return isinstance(error, DataError) and error.may_pass and seconds < _PATIENCE_SECONDS
