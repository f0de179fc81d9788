"""SQL files, and the options that several commands take along with them."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from io import BytesIO, TextIOWrapper

from tailrace.connectors.file.chunks import plain_text
from tailrace.connectors.registry import Registry
from tailrace.engine.engine import Engine
from tailrace.model.errors import DataError, Script, UsageError
from tailrace.model.memory import DEFAULT_MAX_MEMORY, memory_bytes


def add_functions(parser: ArgumentParser) -> None:
    _add_list(parser, "--functions", "FILE.py", "Python functions for SQL to call")


def add_variables(parser: ArgumentParser) -> None:
    _add_list(parser, "--define", "NAME=VALUE", "set a ${variable}, over the script's DEFINE")


def add_bindings(parser: ArgumentParser) -> None:
    _add_list(
        parser, "--input", "[TOPIC=]SOURCE", "a file, a glob, -, or an mqtt, kafka or database URL"
    )
    _add_list(
        parser,
        "--output",
        "[TOPIC=]SINK",
        "a file, -, DIR/, or a URL, such as postgresql://HOST/DB?table=T",
    )
    _add_list(parser, "--connectors", "FILE.py", "Python sources and sinks for other addresses")


def add_notify(parser: ArgumentParser) -> None:
    _add_list(parser, "--notify", "NAME=URL", "send alerts to a webhook, or through Apprise")


def bind_targets(engine: Engine, bindings: Sequence[str]) -> None:
    """Call it once the Python functions are loaded, which a transaction may need."""
    if bindings:
        with engine.transaction():
            engine.alerts.bind(dict(binding.partition("=")[::2] for binding in bindings))


def add_max_memory(parser: ArgumentParser) -> None:
    summary = "state beyond this goes to disk; default: %(default)s"
    parser.add_argument(
        "--max-memory", type=_memory, default=DEFAULT_MAX_MEMORY, metavar="SIZE", help=summary
    )


def _memory(text: str) -> int:
    try:
        return memory_bytes(text)
    except UsageError as error:
        raise ArgumentTypeError(f"{error.cause} {error.fix}") from None


def read_connectors(paths: Sequence[str]) -> Registry:
    registry = Registry()
    for path in dict.fromkeys(paths):
        from tailrace.connectors.custom.connector import load_connectors  # Few runs need it.

        load_connectors(registry, path)
    return registry


def _add_list(parser: ArgumentParser, flag: str, metavar: str, summary: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError("give a number from 1 up")
    return int(text)


def read_script(path: str) -> Script:
    try:
        with open(path, "rb") as file:
            data = b"".join(plain_text(iter([file.read()]))[0])
        return Script(path, TextIOWrapper(BytesIO(data), "utf-8-sig").read())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeDecodeError, DataError):
        raise UsageError(f"{path} is not UTF-8 text.", fix="Save it as UTF-8.") from None


def read_variables(definitions: Sequence[str]) -> dict[str, str]:
    for definition in definitions:
        if "=" not in definition:
            raise UsageError(f"--define {definition} has no value.", fix="Write NAME=VALUE.")
    return dict(definition.split("=", 1) for definition in definitions)
