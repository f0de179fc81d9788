"""The command line.

Each command is a module with `add_arguments(parser)`, `main(options)` and `EXAMPLES`. Only the one
that is run is imported.
"""

import gc
import os
import sys
from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from types import ModuleType

COMMANDS = {
    "run": "Run SQL scripts over files, standard input or MQTT.",
    "serve": "Run a durable server with ksqlDB's REST API.",
    "watch": "Chart every signal of a broker or a file, with history and alerts.",
    "shell": "Type SQL at a prompt, embedded or against a server.",
    "infer": "Print a CREATE STREAM that reads a file.",
    "test": "Run SQL tests.",
    "explain": "Show a script's plans and the loops generated for them.",
    "backup": "Copy a data folder, also while it is in use.",
    "credentials": "Print a hashed password or token with a role, for a server.",
    "factory": "Run and inspect the factory telemetry pipeline.",
    "edge": "Produce and publish a factory's messages.",
}

_USERS_CODE = ("functions", "connectors")  # Options whose files may import anything.

EXAMPLES = """
tailrace infer readings.csv > readings.sql
tailrace run readings.sql peaks.sql --input readings.csv
tailrace shell
"""


class _WithoutPandas:
    """pyarrow imports pandas and NumPy if it finds them, which takes a third of a short run."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("numpy", "pandas"):
            raise ModuleNotFoundError(name=name)


def main(arguments: Sequence[str] | None = None) -> int:
    gc.disable()  # Imports leave no garbage, and looking for some is a tenth of a short run.
    from tailrace.model.errors import SqlError, TailraceError, UsageError

    try:
        command, options = _parse(sys.argv[1:] if arguments is None else arguments)
        if arguments is None and not any(vars(options).get(each) for each in _USERS_CODE):
            sys.meta_path.insert(0, _WithoutPandas())
        gc.freeze()
        gc.enable()
        return int(command.main(options))
    except TailraceError as error:
        from tailrace.cli.reports import remark

        remark(error)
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


class _ShowVersion(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"tailrace {version('tailrace')}")
        parser.exit()


def _parse(arguments: Sequence[str]) -> tuple[ModuleType, Namespace]:
    parser = ArgumentParser(prog="tailrace", description="Event-time streaming SQL.")
    _add_examples(parser, EXAMPLES)
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        own = commands.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            command = import_module(f"tailrace.cli.{name}")
            command.add_arguments(own)
            _add_examples(own, command.EXAMPLES)
    options = parser.parse_args(arguments)
    if getattr(options, "config", None) is not None:
        from tailrace.cli.config import with_config

        options = with_config(options, partial(parser.parse_args, arguments))
    options.parse_again = partial(_parse, arguments)  # To see what has changed in that file.
    return command, options


def _add_examples(parser: ArgumentParser, examples: str) -> None:
    """End a command's help with its examples, and that of each of its actions with its own."""
    if lines := [f"  {line}" for line in examples.split("\n") if f"{parser.prog} " in f"{line} "]:
        lead = [parser.epilog, ""] if parser.epilog else []
        parser.epilog = "\n".join([*lead, "examples:", *lines])
        parser.formatter_class = RawDescriptionHelpFormatter
    for argument in parser._actions:
        if isinstance(argument.choices, dict):
            for action in argument.choices.values():
                _add_examples(action, examples)
