"""RECORDS_AT: the array of records inside a JSON document, taken out as the text goes by.

Of all else only the line breaks are kept, so each record keeps the number of its line.
"""

import re
from collections.abc import Iterator, Sequence

from tailrace.formats.json_values import parse_json
from tailrace.model.errors import DataError

STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
# All up to the next bracket, or up to a string that has not ended.
_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|(%b))*+' % STRING)
INNER_ARRAY = "[]"  # As the last step of a path: each array that is an item of another.
_MOST_STRING_BYTES = 16 * 2**20


def records_at(chunks: Iterator[bytes], path: Sequence[str]) -> Iterator[bytes]:
    """Yield the text of each array at a path of names. Arrays on the way there are looked into."""
    finder, held = _Finder(path), b""
    for chunk in chunks:
        text, held = finder.take(held + chunk)
        if len(held) > _MOST_STRING_BYTES:
            raise DataError(f"It has a JSON string of over {_MOST_STRING_BYTES:,} bytes.")
        if text:
            yield text
    if not finder.has_found:
        raise DataError(
            f"It has no array at {'->'.join(path)}.",
            fix="Correct RECORDS_AT; `tailrace infer` finds where the records are.",
        )


class _Finder:
    def __init__(self, path: Sequence[str]) -> None:
        self.has_found = False
        self._path = [name.upper() for name in path]
        self._names: list[str | None] = []  # Of each open bracket; None if it is not a member.
        self._in_object: list[bool] = []
        self._depth = 0  # Of the brackets that are open in the wanted array, with its own.
        self._string = b'""'  # The latest, which is a member's name if a bracket follows.

    def take(self, data: bytes) -> tuple[bytes, bytes]:
        """Return what is kept of the data, and the end of it that has to wait for more."""
        kept, start, position = [], 0, 0
        while True:
            plain = _TO_BRACKET.match(data, position)
            assert plain is not None
            at, self._string = plain.end(), plain[1] or self._string
            mark, position = data[at : at + 1], at + 1
            if mark == b'"' and (line_end := data.find(b"\n", at)) >= 0:
                position = line_end  # An unclosed string ends with its line.
            elif mark in (b"", b'"'):
                kept.append(data[start:at] if self._depth else _breaks(data, start, at))
                return b"".join(kept), data[at:]
            elif self._depth:
                self._depth += 1 if mark in b"{[" else -1
                if not self._depth:
                    kept.append(data[start:position])
                    start = position
            elif self._opens_records(mark):
                kept.append(_breaks(data, start, at))
                start, self._depth, self.has_found = at, 1, True

    def _opens_records(self, mark: bytes) -> bool:
        if mark in b"}]":
            del self._names[-1:], self._in_object[-1:]
            return False
        name = member_name(self._string).upper() if self._in_object[-1:] == [True] else None
        step = INNER_ARRAY if name is None and self._names else name
        is_near = mark == b"[" and step == self._path[-1] and len(self._names) < 100
        if is_near and [each for each in self._names if each is not None] == self._path[:-1]:
            return True
        self._names.append(name)
        self._in_object.append(mark == b"{")
        return False


def member_name(string: bytes) -> str:
    try:
        return str(parse_json(string))
    except ValueError:
        return ""


def _breaks(data: bytes, start: int, end: int) -> bytes:
    return b"\n" * data.count(b"\n", start, end)
