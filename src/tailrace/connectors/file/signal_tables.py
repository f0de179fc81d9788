"""A logger's table as SIGNALS: which column is the device, which the time, and which are signals.

The table is found as `tailrace infer` finds it.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from msgspec import Struct

from tailrace.formats.csv_header import Header
from tailrace.formats.guessing.samples import Sample
from tailrace.formats.guessing.time_columns import TimeGuess
from tailrace.formats.guessing.times import guess_times
from tailrace.formats.guessing.zones import guess_zone
from tailrace.formats.signals.devices import id_names
from tailrace.model.sources import TimeRule
from tailrace.model.types import STRING, TIMESTAMP, SqlType, StructType
from tailrace.model.windows import DAY_MS

_SIGNAL_NAMES = ("signal", "metric", "tag", "tagname", "parameter", "variable", "_field", "field")
_VALUE_NAMES = ("value", "_value")


class SignalTable(Struct):
    header: Header
    columns: dict[str, SqlType]
    null_values: tuple[str, ...]
    time: TimeRule | None
    device: str | None  # The id column.
    # If each row is one reading: the columns of its signal and of its value.
    reading: tuple[str, str] | None


def describe(
    sample: Sample, header: Header, guess: TimeGuess | None, zone: str | None
) -> SignalTable:
    columns, rule = dict(sample.columns), None
    if guess:
        # As text, a TIMESTAMP shows whether it has an offset of its own.
        columns[guess.path[0]] = STRING if guess.type == TIMESTAMP else guess.type
        if "HHmm" in (guess.pattern or "") and guess.more:  # As a number, 0015 would be 15.
            columns[guess.more[0]] = STRING
        zone = zone or guess_zone(sample, guess)[0]
        zone = None if guess.unit and guess.unit != "SPREADSHEET_DAYS" else zone
        type_ = columns[guess.path[0]]
        rule = TimeRule(guess.path, type_, guess.pattern, guess.unit, zone, guess.more)
    times = [*guess.path, *guess.more] if guess else []
    others = [name for name in columns if name not in times]
    signal = _called([name for name in others if columns[name] == STRING], _SIGNAL_NAMES)
    value = _called(others, _VALUE_NAMES)
    reading = (signal, value) if signal and value else None
    device = _id_column(sample, [n for n in others if n not in (reading or ())], times, reading)
    # A word among numbers, such as Err, is kept as text. A number such as -9999 is no reading.
    marks = tuple(mark for mark in sample.null_values if mark[-1:].isdecimal())
    return SignalTable(header, columns, marks, rule, device, reading)


def choose_time(
    sample: Sample, written_ms: int | None, say: Callable[[str], None]
) -> TimeGuess | None:
    """Return the likeliest time. With no `written_ms`, one whose dates are ambiguous stays so.

    Otherwise the order of day and month is the one in which the dates follow each other most
    closely, and then the one that ends nearest before the file was written.
    """
    struct = StructType(tuple(sample.columns.items()))
    found = [each for each in guess_times(struct, sample.rows, None) if len(each.path) == 1]
    if not (found and found[0].choices and written_ms is not None):
        return found[0] if found else None

    def oddness(guess: TimeGuess) -> tuple[bool, int, int]:
        first = guess_times(struct, sample.rows[:1], orders[guess.pattern])
        span_ms = abs(guess.latest_ms - first[0].latest_ms) if first else 0
        return guess.latest_ms > written_ms + DAY_MS, span_ms, abs(written_ms - guess.latest_ms)

    orders = {pattern or None: order for order, pattern in found[0].choices.items()}
    guesses = [
        each for order in orders.values() for each in guess_times(struct, sample.rows, order)
    ]
    best = min((each for each in guesses if each.pattern in orders), key=oddness, default=None)
    if best:
        say(
            f"The dates in {best.name} could be read in several ways, and are taken as "
            f"{best.pattern}. If that is wrong, give the stream a TIMESTAMP_FORMAT."
        )
    return best


def is_row_id(name: str, values: Sequence[Any]) -> bool:
    """A column that is just called `id` is the row's own if no value of it comes twice."""
    numbers = [value for value in values if type(value) is int]
    counts = len(numbers) > 2 and all(before < after for before, after in pairwise(numbers))
    return name.lower() == "id" and (counts or len(set(map(str, values))) == len(values) > 50)


def _called(names: Sequence[str], words: Sequence[str]) -> str | None:
    return next((name for word in words for name in names if name.lower() == word), None)


def _id_column(
    sample: Sample, names: Sequence[str], times: Sequence[str], reading: tuple[str, str] | None
) -> str | None:
    """Take a column that is called so, or else a text that tells apart rows of the same time."""
    rows = sample.rows
    for name in id_names(names):
        values = [row[name] for row in rows]
        if not (is_row_id(name, values) or any(type(value) is float for value in values)):
            return name

    def distinct(*more: str) -> int:
        return len({repr([row[n] for n in (*times, *(reading or ())[:1], *more)]) for row in rows})

    if not times or distinct() * 3 > len(rows) * 2:
        return None
    texts = (name for name in names if sample.columns[name] == STRING)
    return next((name for name in texts if distinct(name) >= 0.95 * len(rows)), None)
