"""`tailrace factory`. boto3, the pipeline and the server are imported only when used."""

import gc
import gzip
import sys
import zlib
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from typing import IO, cast

from msgspec import json

from tailrace.cli.config import file_or_table
from tailrace.cli.scripts import add_bindings, add_functions, add_variables
from tailrace.cli.serve import add_server_options
from tailrace.factory.contract.envelope import read_time
from tailrace.factory.contract.schema import json_schema
from tailrace.factory.contract.times import system_clock
from tailrace.factory.graph.aggregator import Aggregator
from tailrace.factory.graph.rebuild import rebuild
from tailrace.factory.reader import Reader
from tailrace.factory.removal import remove_factory
from tailrace.factory.settings import Settings, load_settings
from tailrace.factory.stores.embedded import open_embedded
from tailrace.factory.stores.export import export
from tailrace.factory.stores.interfaces import Stores
from tailrace.model.errors import DataError, UsageError, suggest

Action = Callable[[Namespace], int]

_REFUSALS_SHOWN = 3
_VIEWS = ("latest", "history", "graph", "alerts", "refused")

EXAMPLES = """
tailrace factory up --data plant/ --simulate
tailrace factory replay messages.jsonl --data plant/
tailrace factory show latest factory-a --data plant/
tailrace factory export bucket/ --data plant/
tailrace factory rebuild --from 2026-06-08T00:00:00Z --data plant/
tailrace factory remove factory-c --data plant/
tailrace factory schema > message.schema.json
"""


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, run: Action, summary: str) -> ArgumentParser:
        own = actions.add_parser(name, help=summary, description=summary)
        own.set_defaults(action=run)
        own.add_argument("--data", metavar="DIR", help="the data folder")
        own.add_argument("--table", metavar="NAME", help="a DynamoDB table; see docs/aws.md")
        own.add_argument("--bucket", metavar="NAME", help="the S3 bucket that goes with --table")
        about = "TOML; see docs/factory.md"
        own.add_argument("--settings", type=file_or_table, metavar="FILE", help=about)
        return own

    up = action("up", _up, "Run the pipeline, its dashboard and the SQL server.")
    up.set_defaults(data="tailrace-data")
    add = up.add_argument
    add("scripts", nargs="*", metavar="SCRIPT.sql", help="SQL to run at every start")
    add("--mqtt", metavar="URL", help="mqtt[s]://HOST[:PORT]; the default topic is aegis/+/+")
    add("--kafka", metavar="URL", help="kafka://HOST:PORT[/TOPIC], keyed by factory_id")
    add("--simulate", action="store_true", help="three factories, with three hours of history")
    add_bindings(up)
    add_functions(up)
    add_variables(up)
    add_server_options(up)

    add = action("replay", _replay, "Process files of messages, by their own clock.").add_argument
    add("files", nargs="+", metavar="FILE", help="JSON Lines, plain or .gz; - is standard input")

    add = action("show", _show, "Print stored items as JSON Lines.").add_argument
    add("view", choices=_VIEWS)
    add("factory", nargs="?", metavar="FACTORY", help="default: all")

    add = action("export", _export, "Write the objects as files, as in the bucket.").add_argument
    add("out", metavar="OUT_DIR")
    add("--prefix", default="", help="only the keys that start with this")

    add = action("rebuild", _rebuild, "Recompute buckets from the stored objects.").add_argument
    add("factories", nargs="*", metavar="FACTORY", help="default: all")
    add("--from", dest="from_ms", metavar="TIME", type=_time, required=True, help="ISO 8601")
    add("--to", dest="to_ms", metavar="TIME", type=_time, help="not included; default: now")

    add = action("remove", _remove, "Delete all items and objects of a factory.").add_argument
    add("factories", nargs="+", metavar="FACTORY")

    summary = "Print the JSON Schema of a message."
    actions.add_parser("schema", help=summary, description=summary).set_defaults(action=_schema)


def main(options: Namespace) -> int:
    return int(options.action(options))


def open_stores(options: Namespace, *, read_only: bool = False) -> "closing[Stores]":
    if bool(options.table) != bool(options.bucket):
        raise UsageError("--table and --bucket go together.", fix="Give both, or only --data.")
    if options.table:
        from tailrace.factory.aws.stores import open_aws

        return closing(open_aws(options.table, options.bucket))
    if not options.data:
        fix = "Give --data DIR, or on AWS --table NAME and --bucket NAME."
        raise UsageError("It is not said where the factory's data is.", fix=fix)
    return closing(open_embedded(options.data, read_only=read_only))


def _up(options: Namespace) -> int:
    from tailrace.cli.up import up

    return up(options, open_stores(options))


def _replay(options: Namespace) -> int:
    from tailrace.factory.pipeline import Pipeline

    settings, lines = load_settings(options.settings), _Lines(options.files)
    accepted = refused = buckets = 0
    gc.set_threshold(200_000)  # A batch is many objects and no cycles.
    with open_stores(options) as stores:
        for changes in Pipeline(stores, settings).replay(lines, where=lines.where):
            for refusal in changes.refused[: max(_REFUSALS_SHOWN - refused, 0)]:
                print(f"{refusal.position}: refused, as {refusal.reason}.", file=sys.stderr)
            accepted, refused = accepted + len(changes.accepted), refused + len(changes.refused)
            buckets += len(changes.graph)
            del changes  # Or two batches would be in memory at once.
    more = " `tailrace factory show refused` has them." if refused else ""
    summary = f"Messages: {accepted:,} processed, {refused:,} refused.{more}"
    print(f"{summary} Buckets written: {buckets:,}.", file=sys.stderr)
    if lines.fault:
        raise lines.fault
    return 1 if refused and not accepted else 0


class _Lines:
    """The files' lines that are not blank. A file that breaks off ends them, and sets `fault`."""

    def __init__(self, paths: list[str]) -> None:
        self.fault: DataError | None = None
        self._paths, self._path, self._number = paths, "", 0
        for path in paths:  # Before anything is stored.
            try:
                with _open(path):
                    pass
            except OSError as error:
                raise DataError(f"Cannot read {path}: {error.strerror}.") from None

    def __iter__(self) -> Iterator[bytes]:
        try:
            for path in self._paths:
                self._path = path
                with _open(path) as file:
                    for self._number, line in enumerate(file, 1):
                        if body := line.removeprefix(b"\xef\xbb\xbf").strip():
                            yield body
        except (OSError, EOFError, zlib.error) as error:
            self.fault = DataError(f"Cannot read all of {self._path}: {error}.")

    def where(self) -> str:
        return f"{self._path}:{self._number}"


def _open(path: str) -> "closing[IO[bytes]] | nullcontext[IO[bytes]]":
    if path == "-":
        return nullcontext(sys.stdin.buffer)
    if path.endswith(".gz"):
        return closing(cast(IO[bytes], gzip.open(path)))
    return closing(open(path, "rb"))


def _show(options: Namespace) -> int:
    settings = load_settings(options.settings)
    with open_stores(options, read_only=True) as stores:
        for row in _rows(stores, settings, options.view, options.factory):
            sys.stdout.buffer.write(json.encode(row) + b"\n")
    sys.stdout.buffer.flush()
    return 0


def _rows(stores: Stores, settings: Settings, view: str, only: str | None) -> Iterable[object]:
    reader = Reader(stores, settings.bucket_minutes)
    factory_ids = reader.factory_ids()
    if view == "refused":
        if only:
            raise UsageError("A refused message belongs to no factory.", fix=f"Leave out {only}.")
        return (json.decode(body) for _, body in stores.objects.scan("refused/"))
    if only and only not in factory_ids:
        hint = suggest(only, factory_ids, "factories")
        print(f"Nothing is stored for {only}. {hint}", file=sys.stderr)
    if view == "alerts":
        return reader.alerts(only, limit=None)[::-1]
    shown = [only] if only else factory_ids
    if view == "latest":
        return (item.attributes() for item in map(reader.latest, shown) if item)
    items = reader.history if view == "history" else reader.graph
    return (item.attributes() for factory_id in shown for item in items(factory_id))


def _export(options: Namespace) -> int:
    with open_stores(options, read_only=True) as stores:
        count = export(stores.objects, options.prefix, options.out)
    print(f"Objects written to {options.out}: {count:,}.", file=sys.stderr)
    return 0


def _rebuild(options: Namespace) -> int:
    settings = load_settings(options.settings)
    to_ms = system_clock() if options.to_ms is None else options.to_ms
    if to_ms <= options.from_ms:
        raise UsageError("The range is empty.", fix="Give a --from that is before --to.")
    known = _checked_factories(options)
    with open_stores(options) as stores:
        aggregator, factory_ids = Aggregator(stores, settings), options.factories or known
        changed = [it.is_changed for it in rebuild(aggregator, factory_ids, options.from_ms, to_ms)]
    print(f"Buckets: {len(changed):,} recomputed, {sum(changed):,} changed.", file=sys.stderr)
    return 0


def _remove(options: Namespace) -> int:
    settings = load_settings(options.settings)
    _checked_factories(options)
    with open_stores(options) as stores:
        for factory_id in options.factories:
            remove_factory(stores, settings, factory_id)
            print(f"{factory_id} was removed.", file=sys.stderr)
    return 0


def _checked_factories(options: Namespace) -> list[str]:
    """Return all the stored factories, after checking that those named are among them."""
    with open_stores(options, read_only=True) as stores:  # So that a wrong folder is not created.
        known = Reader(stores).factory_ids()
    if unknown := [it for it in options.factories if it not in known]:
        fix = suggest(unknown[0], known, "factories")
        raise UsageError(f"Nothing is stored for {unknown[0]}.", fix=fix)
    return known


def _schema(options: Namespace) -> int:
    print(json_schema(), end="")
    return 0


def _time(text: str) -> int:
    try:
        return read_time("value", text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time such as 2026-06-08T10:00:00Z") from None
