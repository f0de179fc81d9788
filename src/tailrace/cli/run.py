"""`tailrace run`."""

import gc
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack

from tailrace.cli.reports import ProgressBar, report_counts, report_skips, write_log
from tailrace.cli.scripts import (
    add_bindings,
    add_functions,
    add_variables,
    read_script,
    read_variables,
)
from tailrace.runtime.job import Job, check_distinct

_MAX_WORKERS = 64


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("scripts", nargs="+", metavar="SCRIPT.sql")
    add_bindings(parser)
    parser.add_argument("--format", choices=["table", "jsonl", "csv"], help="default: by file name")
    parser.add_argument("--workers", type=_workers, metavar="N", help="default: what is fastest")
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
    job = Job()
    log = job.engine.log
    report_skips(log)
    for path in options.functions:
        job.engine.functions.load(path)
        gc.enable()  # The user's code may make cycles.
    for path in options.scripts:
        job.load(read_script(path), read_variables(options.define))
    job.bind(options.input, options.output, options.format)
    read = [*options.scripts, *options.functions, *(feed.input.name for feed in job.feeds)]
    check_distinct(read, [*job.locations, *filter(None, [options.log])])
    _show_answers(job)
    with ExitStack() as stack:
        if options.log:
            stack.enter_context(write_log(log, options.log))
        stack.callback(report_counts, log, options.log)
        progress = stack.enter_context(ProgressBar()) if _shows_progress(job) else None
        # A Python function may keep state or have effects, which workers would not share.
        job.run(options.workers or (1 if options.functions else None), progress)
    job.check_used()
    return 0


def _show_answers(job: Job) -> None:
    """SHOW and the like go to standard output, unless a query's rows do."""
    for rows in job.answers:
        from tailrace.formats.table import render

        text = render(
            [column.name for column in rows.columns], [list(row.values()) for row in rows]
        )
        print(text, file=sys.stderr if "-" in job.locations else sys.stdout)


def _shows_progress(job: Job) -> bool:
    return sys.stderr.isatty() and not ("-" in job.locations and sys.stdout.isatty())
