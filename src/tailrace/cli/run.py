"""`tailrace run`."""

import atexit
import gc
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING

from tailrace.cli.reports import ProgressBar, report_counts, report_skips, write_log
from tailrace.cli.scripts import (
    add_bindings,
    add_functions,
    add_variables,
    read_script,
    read_variables,
)
from tailrace.cli.signals import on_stop_signals
from tailrace.connectors.locations import check_distinct
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.driver.job import Job, Progress, check_used
from tailrace.engine.engine import Engine
from tailrace.engine.scripts.runner import run_scripts
from tailrace.model.records import Skip

if TYPE_CHECKING:
    from tailrace.formats.frames import Rows

_MAX_WORKERS = 64
_OBJECTS_PER_COLLECTION = 100_000

EXAMPLES = """
tailrace run peaks.sql --input readings.csv
tailrace run peaks.sql --input 'logs/*.jsonl.gz' --output peaks.parquet --log skipped.jsonl
tailrace run join.sql --input orders=orders.jsonl --input customers=customers.csv
tail -f readings.jsonl | tailrace run alerts.sql --input - --define limit=75
tailrace run alerts.sql --input 'mqtt://localhost/plant/#' --data plant/
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("scripts", nargs="+", metavar="SCRIPT.sql")
    add_bindings(parser)
    parser.add_argument("--format", choices=["table", "jsonl", "csv"], help="default: by file name")
    parser.add_argument("--workers", type=_workers, metavar="N", help="default: what is fastest")
    parser.add_argument("--data", metavar="DIR", help="keep state and read positions here")
    parser.add_argument("--log", metavar="PATH", help="write every skipped record here")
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
    if options.functions:
        gc.enable()  # The user's code may make cycles.
    return _run_in_memory(options) if options.data is None else _run_durably(options)


def _run_in_memory(options: Namespace) -> int:
    job = Job()
    log = job.engine.log
    report_skips(log)
    for path in options.functions:
        job.load_functions(path)
    for path in options.scripts:
        job.load(read_script(path), read_variables(options.define))
    job.bind(options.input, options.output, options.format)
    names = [feed.input.name for feed in job.feeds]
    _check_paths(options, names, job.locations)
    for _, output in job.outputs:
        output.check_replaceable()
    _show_answers(job.scripts.answers, job.locations)
    if job.is_live:
        _collect_rarely()
    with _reports(log, options), _signals(job.stop) as caught, _bar(job.locations) as progress:
        # A Python function may keep state or have effects, which workers would not share.
        job.run(options.workers or (1 if options.functions else None), progress)
    if caught:
        return _status(caught[0], is_unfinished=not job.is_live)
    check_used(log, names)
    return 0


def _run_durably(options: Namespace) -> int:
    from tailrace.backends.local.backend import LocalBackend
    from tailrace.driver.links import Links

    scripts, variables = list(map(read_script, options.scripts)), read_variables(options.define)
    engine = Engine(LocalBackend(options.data), ticks=True)
    _collect_rarely()
    with closing(engine):
        report_skips(engine.log)
        for path in options.functions:
            engine.functions.load(path)
        early: list[Skip] = []  # What the scripts skip, before the log's path has been checked.
        engine.log.on_skip = early.append if options.log else None
        ran = run_scripts(engine, scripts, variables)
        outputs = options.output or (["-"] if ran.last else [])
        links = Links(engine, ran.last, options.input, outputs, format_=options.format)
        _check_paths(options, links.input_names, links.locations)
        _show_answers(ran.answers, links.locations)
        with _reports(engine.log, options, early), _signals(links.stop) as caught:
            with _bar(links.locations) as progress, links:
                links.wait(progress)
            if links.is_live or not caught:
                links.answer()
    if caught:
        return _status(caught[0], is_unfinished=links.files.is_behind())
    check_used(engine.log, links.files.new_names)
    return 0


def _collect_rarely() -> None:
    """A run with no end makes a few cycles, with each new connection or program."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()


def _check_paths(options: Namespace, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    read = [*options.scripts, *options.functions, *inputs]
    check_distinct(read, [*outputs, *filter(None, [options.log])])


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
