"""Date and time patterns in the syntax of Java's DateTimeFormatter, with English names."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cached_property, lru_cache

from msgspec import ValidationError, convert

from tailrace.model.instants import epoch_ms
from tailrace.model.patterns.formatting import build_formatter
from tailrace.model.patterns.parsing import build_parser
from tailrace.model.patterns.syntax import DATE_LETTERS, TIME_LETTERS, fields_of, read_pattern

_RFC_3339 = (
    r"(yyyy|uuuu)-MM-dd('T'| )HH:mm:ss(\.S+|(\[\.S+\])*)(X{1,3}|x{1,3}|Z{1,3}|Z{5}|'Z'|\[X{1,3}\])?"
)


class Pattern:
    """A checked pattern. Its parser and its formatter are each built when first used.

    Times are epoch ms, and a zone is a name for `find_zone`, UTC if None. Text that does not fit
    and a zone that does not exist raise ValueError.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._parts = read_pattern(text)
        letters = {field.letter for field in fields_of(self._parts)}
        self.has_date = not letters.isdisjoint(DATE_LETTERS)
        self.has_time = not letters.isdisjoint(TIME_LETTERS)
        self.is_iso = re.fullmatch(_RFC_3339, text) is not None

    def parse(self, text: str, zone: str | None = None) -> int:
        """Read a record's time, in which blanks may be doubled or of another kind.

        An ISO pattern takes any RFC 3339 text, as the JSON reader does.
        """
        if self.is_iso:
            try:
                return epoch_ms(convert(text, datetime), zone)
            except (ValidationError, UnicodeError):
                pass
        try:
            return self.parse_exact(text, zone)
        except ValueError:
            if (plain := single_spaced(text)) == text:
                raise
        return self.parse(plain, zone)

    @cached_property
    def parse_exact(self) -> Callable[[str, str | None], int]:
        """Read only text that fits the pattern, in any letter case.

        Fields that the pattern lacks are those of 1970-01-01T00:00.
        """
        return self._parser(zoned=True, whole=True)

    @cached_property
    def parse_local(self) -> Callable[..., int]:
        """Read the date and time as they are written, whatever zone the text names."""
        return self._parser(zoned=False, whole=True)

    @cached_property
    def parse_leading(self) -> Callable[..., int]:
        """Like `parse_local`, but ignore any text after what fits the pattern."""
        return self._parser(zoned=False, whole=False)

    @cached_property
    def format(self) -> Callable[..., str]:
        """Write a time, in the zone if one follows it."""
        return build_formatter(self._parts)

    def _parser(self, *, zoned: bool, whole: bool) -> Callable[[str, str | None], int]:
        return build_parser(self.text, self._parts, zoned=zoned, whole=whole)


def single_spaced(text: str) -> str:
    return " ".join(text.split())


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Pattern:
    return Pattern(pattern)
