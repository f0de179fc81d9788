"""What the values of a column say about a time of day: AM or PM, an offset, a repeated hour."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from tailrace.model.zone_names import REGIONS

_HOUR_MS = 3_600_000
_OFFSET = re.compile(r"[+-](?:0\d|1[0-4]):?(?:00|30|45)")
_TIGHT_SPAN = re.compile(r"\d\d?:\d\d-(\d\d?:\d\d)")
_MONTHS_OF_CHANGE = (3, 4, 10, 11)  # Autumn, in the south and in the north.


def are_half_days(values: Iterable[Any]) -> bool:
    return bool(texts := _texts(values)) and {text.upper() for text in texts} <= {"AM", "PM"}


def are_zones(values: Iterable[Any]) -> bool:
    texts = _texts(values)
    return bool(texts) and (texts <= REGIONS.keys() or all(map(_OFFSET.fullmatch, texts)))


def are_tight_spans(values: Iterable[Any]) -> bool:
    """Tell `06:00-06:15` from a time with an offset, of which a file has two at most."""
    return len({found[1] for text in _texts(values) if (found := _TIGHT_SPAN.fullmatch(text))}) > 2


def _texts(values: Iterable[Any]) -> set[str]:
    return {str(value).strip() for value in values if value is not None} - {""}


def repeated_hour(times: Sequence[int]) -> str | None:
    """Return an hour of an autumn Sunday's night that local times pass through twice."""
    hours = defaultdict(list)
    for time in times:
        hours[time // _HOUR_MS].append(time)
    for hour, own in hours.items():
        usual = max(len(hours.get(hour - 1, ())), len(hours.get(hour + 1, ())))
        if hour % 24 > 3 or not 0 < usual * 1.5 <= len(own):
            continue
        start, once = datetime.fromtimestamp(hour * 3600, UTC), sorted(set(own))
        is_night_of_change = start.isoweekday() == 7 and start.month in _MONTHS_OF_CHANGE
        if is_night_of_change and own not in (once, once[::-1]):
            return f"{start:%Y-%m-%d %H:%M}"
    return None
