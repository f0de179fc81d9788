"""`tailrace test`."""

import os
from argparse import ArgumentParser, Namespace
from glob import escape, glob
from textwrap import indent

from tailrace.cli.scripts import add_functions, read_script
from tailrace.functions.registry import Functions
from tailrace.model.errors import SqlError, TailraceError, UsageError
from tailrace.testing.cases import read_cases
from tailrace.testing.runner import Runner

EXAMPLES = """
tailrace test peaks_test.sql
tailrace test tests/ --functions sensors.py
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="FILE.sql", help="a file, or a folder of them")
    add_functions(parser)


def main(options: Namespace) -> int:
    functions = Functions()
    for path in options.functions:
        functions.load(path)
    files = [file for path in options.paths for file in _files(path)]
    cases = [case for file in files for case in read_cases(read_script(file))]
    failures = []
    for case in cases:
        runner = Runner(case, functions)
        failure = runner.run()
        place = f"{case.heading.script.name}:{case.heading.line}"
        print(f"{'FAIL' if failure else 'ok  '} {place}: {case.name}", flush=True)
        if failure:
            failures.append(failure)
            print(indent(_report(runner, failure), "     "), end="\n\n")
    print(f"{len(cases) - len(failures)} passed, {len(failures)} failed.")
    return 2 if any(isinstance(each, SqlError) for each in failures) else int(bool(failures))


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    if found := sorted(glob(os.path.join(escape(path), "**", "*.sql"), recursive=True)):
        return found
    raise UsageError(f"{path} holds no .sql file.")


def _report(runner: Runner, failure: TailraceError) -> str:
    """The processing log goes with it, since a row that is missing has often been skipped."""
    case, lines = runner.case, [str(failure)]
    if case.errors and failure.span != case.heading:
        kinds = " or ".join(kind.__name__ for kind in case.errors)
        saying = "".join(f", saying {text!r}" for text in case.messages)
        lines.append(f"That is {type(failure).__name__}; the test expects {kinds}{saying}.")
    for entry in runner.engine.log.examples:
        lines.append(f"Logged as {entry.reason} at {entry.position}: {entry.message}")
    return "\n".join(lines)
