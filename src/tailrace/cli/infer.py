"""`tailrace infer`. Whatever is in doubt is said in a comment above the statement."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from time import time
from typing import get_args

from tailrace.cli.reports import printable, remark
from tailrace.cli.scripts import positive
from tailrace.connectors.file.paths import input_paths
from tailrace.connectors.file.samples import Sample, take_sample
from tailrace.formats.guessing.columns import can_be_named
from tailrace.formats.guessing.times import Order, TimeGuess, guess_times
from tailrace.model.errors import DataError, UsageError
from tailrace.model.types import BIGINT, STRING, ArrayType, MapType, SqlType, StructType
from tailrace.model.windows import DAY_MS
from tailrace.plan.queries.relations import PSEUDO_COLUMNS
from tailrace.sql.tokens import is_bare_name, quote_name, quote_string

EXAMPLES = """
tailrace infer readings.jsonl
tailrace infer export.csv --name readings --dates day-first > readings.sql
tailrace infer trips.parquet --sample 100000
"""

_LINE_WIDTH = 80


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="JSON Lines, JSON, CSV, TSV or Parquet; - is standard input")
    add("--name", help="of the stream and its topic; default: the file's")
    add("--dates", choices=get_args(Order), help="how to read a date such as 01/02/2026")
    add("--sample", type=positive, default=10_000, metavar="N", help="default: %(default)s records")


def main(options: Namespace) -> int:
    path = input_paths(options.file)[0]
    if options.name is not None and not can_be_named(options.name):
        raise UsageError("--name is empty, or holds a control character.")
    sample = take_sample(path, options.sample)
    columns = {name: type_ for name, type_ in sample.columns.items() if _can_be_column(name)}
    if not columns:
        why = f" The first fault: {sample.faults[0]}" if sample.faults else ""
        raise DataError(f"No column was found in {path}.{why}")
    struct = StructType(tuple(columns.items()))
    times = guess_times(struct, sample.rows, options.dates)
    chosen = times[0] if times and not times[0].choices else None
    doubts = list(_doubts(sample, times))
    for note in [*_notes(sample, times), *doubts]:
        print(f"-- {printable(note)}")
    print(_statement(options.name or _name_of(path), struct, chosen))
    if not sys.stdout.isatty():
        for doubt in doubts:
            remark(f"warning: {printable(doubt)}")
    return 0


def _can_be_column(name: str) -> bool:
    return can_be_named(name) and name not in PSEUDO_COLUMNS


def _name_of(path: str) -> str:
    stem = os.path.basename(path).partition(".")[0]
    name = re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")[:100] or "records"
    return name if is_bare_name(name.upper()) else f"s_{name}"


def _notes(sample: Sample, times: Sequence[TimeGuess]) -> Iterator[str]:
    if not sample.is_whole:
        count = len(sample.rows) + len(sample.faults)
        yield f"From the first {count:,} records. Later ones may differ: --sample N reads more."
    if not times:
        yield "No column has a time in every record, so a record's time is when it is read."
    if others := ["->".join(each.path) for each in times[1:]]:
        yield f"These also hold times: {', '.join(others)}."


def _doubts(sample: Sample, times: Sequence[TimeGuess]) -> Iterator[str]:
    yield from sample.doubts
    for name in sample.columns:
        if not _can_be_column(name):
            yield f"{name!r} is left out, as no column can have that name."
    if sample.faults:
        count = len(sample.faults)
        yield f"{count:,} of the records cannot be read. The first: {sample.faults[0]}"
    if times and (choices := times[0].choices):
        name, orders = "->".join(times[0].path), " or ".join(choices)
        yield f"The dates in {name} are ambiguous ({orders}), so no time is set. Choose:"
        for order, pattern in choices.items():
            yield f"  --dates {order} gives timestamp_format={quote_string(pattern)}"


def _statement(name: str, struct: StructType, guess: TimeGuess | None) -> str:
    topic = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    properties = {"kafka_topic": topic, "value_format": "JSON"}
    if guess:
        properties |= _time_properties(struct, guess)
        struct = _retyped(struct, guess.path, guess.type)
    written = ", ".join(f"{key}={quote_string(value)}" for key, value in properties.items())
    return f"CREATE STREAM {_name(name)} (\n{_fields(struct, '  ')}\n) WITH ({written});"


def _time_properties(struct: SqlType, guess: TimeGuess) -> dict[str, str]:
    steps = []
    for step in guess.path:
        assert isinstance(struct, StructType)
        steps.append(f"`{step}`" if _needs_quotes(step, struct) else step)
        struct = dict(struct.fields)[step]
    properties = {"timestamp": "->".join(steps)}
    if guess.pattern:
        properties["timestamp_format"] = guess.pattern
    if guess.unit and (guess.unit, guess.type) != ("MILLISECONDS", BIGINT):
        properties["timestamp_unit"] = guess.unit
    if guess.latest_ms > time() * 1000 + DAY_MS:  # Or windows would skip these as `early`.
        properties["max_future"] = "NONE"
    return properties


def _retyped(struct: StructType, path: Sequence[str], type_: SqlType) -> StructType:
    fields = dict(struct.fields)
    inner = fields[path[0]]
    fields[path[0]] = _retyped(inner, path[1:], type_) if isinstance(inner, StructType) else type_
    return StructType(tuple(fields.items()))


def _fields(struct: StructType, indent: str) -> str:
    return ",\n".join(
        f"{indent}{quote_name(name) if _needs_quotes(name, struct) else name} {_type(each, indent)}"
        for name, each in struct.fields
        if can_be_named(name)
    )


def _type(type_: SqlType, indent: str) -> str:
    match type_:
        case ArrayType(item):
            return f"ARRAY<{_type(item, indent)}>"
        case MapType(_, value):
            return f"MAP<{STRING}, {_type(value, indent)}>"
        case StructType():
            lines = _fields(type_, f"{indent}  ")
            if len(lines) > _LINE_WIDTH:
                return f"STRUCT<\n{lines}\n{indent}>"
            return f"STRUCT<{' '.join(map(str.strip, lines.splitlines()))}>"
    return str(type_)


def _name(name: str) -> str:
    return name if name.isascii() and is_bare_name(name.upper()) else quote_name(name)


def _needs_quotes(name: str, struct: StructType) -> bool:
    """Without them a name is taken in upper case, which must not be another's."""
    upper = name.upper()
    is_shared = any(other.upper() == upper and other != name for other, _ in struct.fields)
    return is_shared or upper in PSEUDO_COLUMNS or _name(name) != name
