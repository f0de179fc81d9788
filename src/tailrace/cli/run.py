"""`tailrace run`."""

import atexit
import gc
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING

from tailrace.backends.memory import MemoryBackend
from tailrace.cli.reports import ProgressBar, report_counts, report_skips, write_log
from tailrace.cli.scripts import (
    add_bindings,
    add_functions,
    add_max_memory,
    add_notify,
    add_variables,
    bind_targets,
    read_connectors,
    read_script,
    read_variables,
)
from tailrace.cli.signals import on_stop_signals
from tailrace.connectors.file.paths import check_apart
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.driver import Driver
from tailrace.engine.engine import Engine
from tailrace.engine.scripts.runner import ScriptRunner
from tailrace.model.errors import DataError
from tailrace.model.memory import MemoryBudget
from tailrace.model.records import Skip
from tailrace.parallel.setup import RunSetup
from tailrace.parallel.sharing import Progress, read_with_workers

if TYPE_CHECKING:
    from tailrace.formats.frames import Rows

_FORMATS = ("table", "jsonl", "csv", "parquet")
_MAX_WORKERS = 64
_OBJECTS_PER_COLLECTION = 100_000

EXAMPLES = """
tailrace run peaks.sql --input readings.csv
tailrace run peaks.sql --input 'logs/*.jsonl.gz' --output peaks.parquet --log skipped.jsonl
tailrace run join.sql --input orders=orders.jsonl --input customers=customers.csv
tailrace run alerts.sql --input readings.jsonl --follow --define limit=75
tailrace run alerts.sql --input 'mqtt://localhost/plant/#' --data plant/
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("scripts", nargs="+", metavar="SCRIPT.sql")
    add_bindings(parser)
    parser.add_argument("--format", choices=_FORMATS, help="default: by file name")
    parser.add_argument("--workers", type=_workers, metavar="N", help="default: what is fastest")
    parser.add_argument("--follow", action="store_true", help="read on as files grow and rotate")
    parser.add_argument("--data", metavar="DIR", help="keep state and read positions here")
    parser.add_argument("--log", metavar="PATH", help="write every skipped record here")
    add_notify(parser)
    add_max_memory(parser)
    add_functions(parser)
    add_variables(parser)


def _workers(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_WORKERS:
        raise ArgumentTypeError(f"give a number from 1 to {_MAX_WORKERS}")
    return int(text)


def main(options: Namespace) -> int:
    # Rows and state hold no cycles, and looking for some would take a third of the time.
    gc.disable()
    atexit.register(gc.freeze)  # Python looks for them on its way out too.
    if options.functions or options.connectors:
        gc.enable()  # The user's code may make cycles.
    scripts, variables = list(map(read_script, options.scripts)), read_variables(options.define)
    connectors = read_connectors(options.connectors)
    with _engine(options.data, MemoryBudget(options.max_memory)) as engine:
        report_skips(engine.log)
        engine.log.counts_records_once = True
        for path in options.functions:
            engine.functions.load(path)
        bind_targets(engine, options.notify)
        early: list[Skip] = []  # What the scripts skip, before the log's path has been checked.
        engine.log.on_skip = early.append if options.log else None
        runner = ScriptRunner(engine)
        runner.define(scripts, variables)
        inputs, outputs = options.input, options.output or (["-"] if runner.last else [])
        protected = [*options.scripts, *options.functions, *options.connectors]
        arguments = Arguments(
            inputs, outputs, options.format, protected, connectors, options.follow
        )
        driver = Driver(engine, runner, arguments)
        written = driver.bindings.written
        if options.log:
            check_apart(options.log, [*driver.bindings.read, *written])
            driver.bindings.check_apart(options.log)
        _show_answers(runner.answers, written)
        if options.data is not None or driver.bindings.is_live:
            _collect_rarely()
        setup = RunSetup(
            options.functions,
            scripts,
            variables,
            inputs,
            outputs,
            options.format,
            options.max_memory,
        )
        with (
            _reports(engine.log, options, early),
            _signals(driver.stop) as caught,
            _bar(written) as progress,
            driver,
        ):
            _read(driver, setup, options, progress)
        if options.notify:
            _finish_notifying(engine)
    if caught:
        return _status(caught[0], is_unfinished=driver.is_unfinished)
    _check_used(driver)
    return 0


def _engine(folder: str | None, budget: MemoryBudget) -> AbstractContextManager[Engine]:
    if folder is None:  # Closing it would only free its state, which the process's end does faster.
        return nullcontext(Engine(MemoryBackend(keeps_tables=False, budget=budget)))
    from tailrace.backends.local.backend import LocalBackend  # A run in memory starts faster.

    return closing(Engine(LocalBackend(folder, budget=budget), ticks=True))


def _read(driver: Driver, setup: RunSetup, options: Namespace, progress: Progress | None) -> None:
    def show_progress() -> None:
        if progress and (files := driver.bindings.files) and not files.has_ended:
            progress(*files.progress())

    # A Python function may keep state or have effects, which workers would not share.
    workers = options.workers or (1 if options.functions else None)
    if options.data is not None or not read_with_workers(driver, setup, workers, progress):
        driver.read(show_progress)


def _finish_notifying(engine: Engine) -> None:
    engine.alerts.close()
    with engine.transaction():
        lacking = engine.alerts.lacking()
    if lacking:
        cause = ", ".join(f"{name} lacks {count:,}" for name, count in lacking.items())
        fix = "The next run tries again." if engine.backend.is_durable else "--data keeps them."
        raise DataError(f"Not all rows of alerts were delivered: {cause}.", fix=fix)


def _check_used(driver: Driver) -> None:
    """An input that is read for the first time and gives no row was most likely the wrong one.

    So was an output that refuses every row.
    """
    bindings, tally = driver.bindings, driver.engine.log.tally
    names = bindings.files.new_names if bindings.files else []
    if not driver.engine.backend.is_durable:
        names = [*names, *(name for source in bindings.sources for name in source.names)]
    for name in names:
        if tally["dropped", name] >= tally["read", name] > 0:
            raise DataError(f"No record of {name} could be used.")
    for sink, refusals in bindings.refusals.items():
        if (fault := refusals.fault()) and not refusals.has_taken_any:
            raise DataError(f"{sink.name} has taken no row. {fault}")


def _collect_rarely() -> None:
    """A run with no end makes a few cycles, with each new connection or program."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()


@contextmanager
def _reports(log: ProcessingLog, options: Namespace, early: Sequence[Skip] = ()) -> Iterator[None]:
    with ExitStack() as stack:
        if options.log:
            stack.enter_context(write_log(log, options.log, early, appends=bool(options.data)))
        stack.callback(report_counts, log, options.log)
        yield


@contextmanager
def _signals(stop: Callable[[], None]) -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM asks the run to stop, and a second one does not wait."""
    caught: list[int] = []

    def handle(number: int, _: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)
        stop()

    with on_stop_signals(handle):
        yield caught


def _status(number: int, *, is_unfinished: bool) -> int:
    """SIGTERM is how a service is meant to end."""
    return 128 + number if is_unfinished or number == signal.SIGINT else 0


def _show_answers(answers: Sequence["Rows"], locations: Sequence[str]) -> None:
    """SHOW and the like go to standard output, unless a query's rows do."""
    for rows in answers:
        from tailrace.formats.table import render

        text = render(
            [column.name for column in rows.columns], [list(row.values()) for row in rows]
        )
        print(text, file=sys.stderr if "-" in locations else sys.stdout)


def _bar(locations: Sequence[str]) -> AbstractContextManager[Progress | None]:
    is_seen = sys.stderr.isatty() and not ("-" in locations and sys.stdout.isatty())
    return ProgressBar() if is_seen else nullcontext()
