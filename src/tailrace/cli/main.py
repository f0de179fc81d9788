"""The command line. Each command is a module, imported only when it is run."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from importlib import import_module

from tailrace.model.errors import SqlError, TailraceError, UsageError

_MAX_WORKERS = 64


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return int(import_module(f"tailrace.cli.{options.command}").main(options))
    except TailraceError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, SqlError | UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if os.environ.get("TAILRACE_DEBUG"):
            raise
        print(f"tailrace failed: {error!r}. TAILRACE_DEBUG=1 shows where.", file=sys.stderr)
        return 1


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="tailrace", description="Event-time streaming SQL.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument(
            "--functions",
            action="append",
            default=[],
            metavar="FILE.py",
            help="Python functions for SQL to call",
        )
        return added

    run = command("run", "Run SQL scripts over files or standard input.")
    run.add_argument("scripts", nargs="+", metavar="SCRIPT.sql")
    _add_bindings(run)
    run.add_argument("--format", choices=["table", "jsonl", "csv"], help="default: by file name")
    run.add_argument("--workers", type=_workers, metavar="N", help="default: what is fastest")
    run.add_argument("--log", metavar="PATH", help="write every skipped record here")
    explain = command("explain", "Show a script's plans and the loops generated for them.")
    explain.add_argument("scripts", nargs="+", metavar="SCRIPT.sql")
    test = command("test", "Run SQL tests.")
    test.add_argument("files", nargs="+", metavar="FILE.sql")
    return parser


def _add_bindings(parser: ArgumentParser) -> None:
    for flag, metavar, summary in (
        ("--input", "[TOPIC=]SOURCE", "a file, a glob, or - for standard input"),
        ("--output", "[TOPIC=]SINK", "a file, or - for standard output"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)
    parser.add_argument(
        "--define", action="append", default=[], metavar="NAME=VALUE", help="set a ${variable}"
    )


def _workers(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_WORKERS:
        raise ArgumentTypeError(f"give a number from 1 to {_MAX_WORKERS}")
    return int(text)
