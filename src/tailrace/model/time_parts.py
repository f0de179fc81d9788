"""Times that are neither one text nor a count from 1970: split over columns, or a spreadsheet's."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from tailrace.model.instants import calendar_date
from tailrace.model.types import BIGINT, DATE, INTEGER, STRING, TIME, SqlType
from tailrace.model.windows import DAY_MS

PART_TYPES = (STRING, DATE, TIME, INTEGER, BIGINT)

_SPAN = re.compile(r"\s*(\d\d?:\d\d(?::\d\d)?) - \d\d?:\d\d(?::\d\d)?\s*")
_SERIAL_OF_1970 = 25_569  # A spreadsheet counts days from 30 December 1899.


def joined_text(values: Sequence[Any], types: Sequence[SqlType]) -> str:
    """Return the parts of a time with spaces between them. A DATE or a TIME is as in ISO 8601.

    A span such as `18:00 - 18:15` stands for its start.
    """
    return " ".join(map(_text, values, types))


def _text(value: Any, type_: SqlType) -> str:
    if type(value) is str:
        return span[1] if " - " in value and (span := _SPAN.fullmatch(value)) else value.strip()
    if type_ == DATE:
        return "{:04}-{:02}-{:02}".format(*calendar_date(value))
    if type_ != TIME:
        return str(value)
    seconds, ms = divmod(value, 1000)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{ms:03}" if ms else clock


def serial_ms(days: float | Decimal) -> int:
    """Return a spreadsheet's count of days as ms from 1970.

    11:00 is saved as 0.45833, which is a little earlier. So a whole second is taken if it would
    have been saved with these digits.
    """
    time_ms = (float(days) - _SERIAL_OF_1970) * DAY_MS
    second_ms = round(time_ms / 1000) * 1000
    last_digit = Decimal(str(days)).as_tuple().exponent
    assert isinstance(last_digit, int)
    is_rounded = abs(time_ms - second_ms) <= 10.0 ** min(last_digit, 0) * DAY_MS / 2
    return second_ms if is_rounded else round(time_ms)
