"""The zone of times that are written without one, and what is in doubt about it."""

import re
from collections.abc import Iterator
from typing import Any

from tailrace.formats.guessing.names import is_zone_name, zone_in
from tailrace.formats.guessing.samples import Sample
from tailrace.formats.guessing.time_columns import TimeGuess
from tailrace.model.instants import find_zone
from tailrace.model.zone_names import offset_in

_UTC = re.compile(r"(?i)(?<![a-z])(?:UTC|GMT)(?![a-z]| ?[+-] ?0*:?0*[1-9])")
_REGION = re.compile(r"(?<![\w/])[A-Z][a-z]+(?:/[A-Z][A-Za-z_-]+){1,2}")
_ISO_OFFSET = re.compile(r"\d[T ].*\d ?(?:[Zz]|[+-]\d\d(?::?\d\d)?)$")
_ZONE_LINE = re.compile(r"(?i).*(?:zone|\btz\b|\btimes\b|zeitangaben).*")
_ADD_REGION = "a region, as in TIMESTAMP_ZONE='Europe/Berlin'"


def guess_zone(sample: Sample, guess: TimeGuess) -> tuple[str | None, list[str]]:
    """Return the TIMESTAMP_ZONE, and the doubts."""
    if not _lacks_zone(sample, guess):
        return None, []
    zone, place = next(((z, place) for z, place in _named_zones(sample, guess) if z), (None, ""))
    is_fixed = zone is None or "/" not in zone
    doubts = []
    if zone is None:
        doubts.append(
            f"{guess.name} has no zone, so it is taken as UTC. For local time, add {_ADD_REGION}."
        )
        unread = filter(is_zone_name, sample.columns)
        doubts += (f"{name} may hold the zone, but is not read as one." for name in unread)
    elif zone != "UTC":
        doubts.append(f"{place} names the zone {zone}, which is taken for that of {guess.name}.")
        if is_fixed:
            doubts.append(f"{zone} has no summer time. If the clock has, name {_ADD_REGION}.")
    if is_fixed and guess.repeated_hour:
        doubts.append(
            f"The hour from {guess.repeated_hour} comes twice, as when summer time ends. "
            "Unless TIMESTAMP_ZONE names a region, the two hours are counted as one."
        )
    return None if zone == "UTC" else zone, doubts


def _lacks_zone(sample: Sample, guess: TimeGuess) -> bool:
    if guess.unit:
        return guess.unit == "SPREADSHEET_DAYS"
    if guess.pattern:
        return not re.search("[XZz]", guess.pattern)
    paths = (guess.path, *((name,) for name in guess.more))
    written = ([_at(record, path) for path in paths] for record in sample.written)
    texts = (" ".join(map(str, parts)) for parts in written if isinstance(parts[0], str))
    return any(re.match(r"\d{4}", t) and not _ISO_OFFSET.search(t) for t in map(str.strip, texts))


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _named_zones(sample: Sample, guess: TimeGuess) -> Iterator[tuple[str | None, str]]:
    """Yield what each place says of the zone, the place nearest to the time first."""
    names = (guess.path[-1], *guess.more)
    yield _zone_in(" ".join(f"{n} {sample.units.get(n, '')}" for n in names)), "The heading"
    for name in filter(is_zone_name, sample.columns):
        if len(values := {str(row[name]) for row in sample.rows if row[name] is not None}) == 1:
            yield _zone_in(values.pop()), name
    yield _region_in(sample.titles) or offset_in(sample.titles), "The title"
    yield _zone_in("\n".join(_ZONE_LINE.findall(sample.titles))), "The title"


def _zone_in(text: str) -> str | None:
    return _region_in(text) or ("UTC" if _UTC.search(text) else zone_in(text))


def _region_in(text: str) -> str | None:
    regions = set(filter(_is_region, _REGION.findall(text)))
    return regions.pop() if len(regions) == 1 else None


def _is_region(name: str) -> bool:
    try:
        find_zone(name)
    except ValueError:
        return False
    return True
