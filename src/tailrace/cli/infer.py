"""`tailrace infer`. Whatever is in doubt is said in a comment above the statement."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from typing import get_args

from tailrace.cli.inferred_sql import statement
from tailrace.cli.reports import printable, remark
from tailrace.cli.scripts import positive
from tailrace.connectors.file.paths import input_paths
from tailrace.connectors.file.samples import take_sample
from tailrace.formats.guessing.clocks import are_half_days, are_tight_spans
from tailrace.formats.guessing.columns import can_be_named
from tailrace.formats.guessing.patterns import Order
from tailrace.formats.guessing.samples import FIRST_RECORDS, Sample
from tailrace.formats.guessing.time_columns import TimeGuess
from tailrace.formats.guessing.times import guess_times
from tailrace.formats.guessing.zones import guess_zone
from tailrace.model.errors import DataError, UsageError
from tailrace.model.types import STRING, StructType
from tailrace.plan.queries.relations import PSEUDO_COLUMNS
from tailrace.plan.statements.source_files import is_encoding
from tailrace.sql.tokens import is_bare_name, quote_string

EXAMPLES = """
tailrace infer readings.jsonl
tailrace infer export.csv --name readings --dates day-first > readings.sql
tailrace infer trips.parquet --sample 100000
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="JSON Lines, JSON, CSV, TSV or Parquet; - is standard input")
    add("--name", help="of the stream and its topic; default: the file's")
    add("--dates", choices=get_args(Order), help="how to read a date such as 01/02/2026")
    add("--encoding", help="of a file that is not UTF-8, such as windows-1252")
    add("--sample", type=positive, metavar="N", help="look at only the first N records")


def main(options: Namespace) -> int:
    path = input_paths(options.file)[0]
    if options.name is not None and not can_be_named(options.name):
        raise UsageError("--name is empty, or holds a control character.")
    if options.encoding is not None and not is_encoding(options.encoding):
        raise UsageError(f"There is no text encoding {options.encoding!r}.")
    # Standard input may never end.
    count = options.sample or (FIRST_RECORDS if path == "-" else None)
    whole = take_sample(path, count, options.encoding)
    sample, times = _choose_records(whole, options.dates)
    if not (struct := _struct(sample)).fields:
        why = f" The first fault: {sample.faults[0]}" if sample.faults else ""
        raise DataError(f"No column was found in {path}.{why}")
    chosen = times[0] if times and not times[0].choices else None
    zone, zone_doubts = guess_zone(sample, chosen) if chosen else (None, [])
    doubts = [*_doubts(sample, count), *_time_doubts(sample, times), *zone_doubts]
    for note in [*_notes(times), *doubts]:
        print(f"-- {printable(note)}")
    print(statement(options.name or _name_of(path), struct, sample, chosen, zone))
    if not sys.stdout.isatty():
        for doubt in doubts:
            remark(f"warning: {printable(doubt)}")
    return 0


def _choose_records(whole: Sample, order: Order | None) -> tuple[Sample, list[TimeGuess]]:
    """In one JSON document, the records are an array whose objects have a time, if there is one."""
    own = guess_times(_struct(whole), whole.rows, order)
    arrays = [each for each in whole.nested if len(each.rows) > 1 or not own]
    for sample in arrays:
        if times := guess_times(_struct(sample), sample.rows, order):
            return sample, times
    if own or not (arrays := [each for each in arrays if len(each.rows) > 1]):
        return whole, own
    return min(arrays, key=lambda each: len(each.options.records_at)), []


def _struct(sample: Sample) -> StructType:
    return StructType(tuple(each for each in sample.columns.items() if _can_be_column(each[0])))


def _can_be_column(name: str) -> bool:
    return can_be_named(name) and name not in PSEUDO_COLUMNS


def _name_of(path: str) -> str:
    stem = os.path.basename(path).partition(".")[0]
    name = re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")[:100] or "records"
    return name if is_bare_name(name.upper()) else f"s_{name}"


def _notes(times: Sequence[TimeGuess]) -> Iterator[str]:
    if others := [each.name for each in times[1:]]:
        yield f"These also hold times: {'; '.join(others)}."


def _doubts(sample: Sample, most: int | None) -> Iterator[str]:
    if not sample.is_whole:
        count = len(sample.rows) + len(sample.faults)
        part = (
            f"first {count:,} records" if count == (most or FIRST_RECORDS) else "start of the file"
        )
        yield f"From the {part}. Later records may differ."
    yield from sample.doubts
    for name in sample.columns:
        if not _can_be_column(name):
            yield f"{name!r} is left out, as no column can have that name."
    if sample.faults:
        count = len(sample.faults)
        yield f"{count:,} of the records cannot be read. The first: {sample.faults[0]}"
    if sample.null_values:
        yield f"NULL_VALUES takes {', '.join(sample.null_values)} for a missing reading."
    if path := sample.options.records_at:
        yield f"The records are taken from {'->'.join(path)}. The fields around it are not read."


def _time_doubts(sample: Sample, times: Sequence[TimeGuess]) -> Iterator[str]:
    if not times:
        yield "No time was found, so a record's time is when it is read. Windows need a TIMESTAMP."
        return
    guess = times[0]
    if guess.choices:
        orders = " or ".join(guess.choices)
        yield f"The dates in {guess.name} are ambiguous ({orders}), so no time is set. Choose:"
        for order, pattern in guess.choices.items():
            yield f"  --dates {order} gives timestamp_format={quote_string(pattern)}"
    if lacking := len(sample.rows) - guess.count:
        yield f"{lacking:,} of the records are skipped: {guess.name} has no time from 1970 on."
    if guess.may_lack_clock:
        yield f"{guess.name} has no time of day. If a column has, write TIMESTAMP='date, time'."
    if guess.unit == "SPREADSHEET_DAYS":
        yield f"{guess.name} is taken to count days as a spreadsheet does, from 1900."
    for name in (name for name in sample.columns if name not in guess.more):
        is_text = sample.columns[name] == STRING
        if is_text and are_half_days(row[name] for row in sample.rows):
            yield f"{name} holds AM or PM, but is not read as a part of the time."
        if is_text and not guess.has_clock and are_tight_spans(row[name] for row in sample.rows):
            yield f"{name} holds spans of time, which are read only if written as 18:00 - 18:15."
