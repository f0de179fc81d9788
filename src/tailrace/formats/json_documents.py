"""Cutting a JSON array, or objects that span lines, into records without holding the whole.

Only strings and brackets are followed here; whether a record is valid is for the reader to say.
"""

import re
from itertools import repeat

from msgspec import Raw, Struct, json

from tailrace.formats.json_paths import STRING
from tailrace.formats.json_values import REFUSALS
from tailrace.model.records import Unreadable

_NO_BRACKET = rb'(?:[^"{}\[\]]++|%b)*+' % STRING
_GAP = re.compile(rb"[\s,]*+")
_OPENING = re.compile(rb"\{\s*+%b" % STRING)
_TO_BRACKET = re.compile(_NO_BRACKET)
_NOT_A_RECORD = re.compile(rb"(?:%b|[^,\]{\n])++" % STRING)
_EXCERPT_BYTES = 200

_items, _values = json.Decoder(list[Raw]).decode, json.Decoder(Raw).decode_lines


class Documents(Struct):
    texts: list[bytes] = []
    lines: list[int] = []
    unreadable: list[Unreadable] = []


class DocumentCutter:
    def __init__(self, most_bytes: int) -> None:
        self.line = 1  # That of `_start`.
        self._most_bytes = most_bytes
        self._data = b""
        self._start = 0  # Of the record in progress.
        self._position = 0
        self._brackets = bytearray()  # Those open inside the record.
        self._in_array = False
        self._may_leap = False
        self._oversized: Unreadable | None = None  # The record in progress, if it was given up.

    def cut(self, chunk: bytes) -> Documents:
        """Return the records that this chunk completes. An empty chunk ends the input."""
        found = Documents()
        self._data = self._data[self._start :] + chunk
        self._position -= self._start
        self._start = 0
        self._may_leap = not self._oversized and len(self._data) <= self._most_bytes
        while self._scan(found) if self._brackets else self._begin(found, is_last=not chunk):
            pass
        if not chunk:
            self._finish(found)
        elif len(self._data) - self._start > self._most_bytes:
            self._forget()
        return found

    def _begin(self, found: Documents, is_last: bool) -> bool:
        data = self._data
        gap = _GAP.match(data, self._start)
        assert gap is not None
        self._skip_to(gap.end())
        first = data[self._start : self._start + 1]
        if first == b"{" and self._may_leap:
            self._may_leap = False
            self._leap(found)
        elif first == b"{" or (first == b"[" and self._in_array):
            self._brackets += first
            self._position += 1
        elif first in (b"[", b"]"):
            self._in_array = first == b"["
            self._skip_to(self._start + 1)
        else:
            junk = _NOT_A_RECORD.match(data, self._start)
            if junk is None or (junk.end() == len(data) and not is_last):
                return False
            self._emit(found, junk.end())
        return True

    def _leap(self, found: Documents) -> None:
        """Take all records before the last that opens as this one does, if they are valid."""
        data, position, line = self._data, self._start, self.line
        if not (opening := _OPENING.match(data, position)):
            return
        end = data.rfind(opening[0], position)
        while data[max(end - _EXCERPT_BYTES, position) : end].rstrip().endswith((b":", b"[")):
            # That one is inside a record. The one before may overlap it.
            end = data.rfind(opening[0], position, end + len(opening[0]) - 1)
        text = data[position:end].rstrip(b" \t\r\n,")
        try:
            texts = list(map(bytes, _items(b"[%b]" % text) if self._in_array else _values(text)))
        except REFUSALS:
            return
        if not all(map(bytes.startswith, texts, repeat(b"{"))):
            return
        before = position
        for record in texts:
            start = data.find(b"{", position)
            line += data.count(b"\n", before, start)
            found.lines.append(line)
            before, position = start, start + len(record)
        found.texts += texts
        self._skip_to(position)

    def _scan(self, found: Documents) -> bool:
        """Move past the next bracket of a record, if it has arrived."""
        data = self._data
        plain = _TO_BRACKET.match(data, self._position)
        assert plain is not None
        at = self._position = plain.end()
        mark = data[at : at + 1]
        if mark == b'"':
            line_end = data.find(b"\n", at)  # An unclosed string ends with its line.
            self._position = max(at, line_end)
            return line_end >= 0
        if not mark:
            return False
        if mark == b"{" and self._starts_another_record(at):
            self._emit(found, at)
        elif mark in b"{[":
            self._brackets += mark
            self._position += 1
        else:
            self._brackets.pop()
            self._position += 1
            if not self._brackets:
                self._emit(found, at + 1)
        return True

    def _starts_another_record(self, at: int) -> bool:
        """A brace that leads its line, where no value may stand, follows a broken record."""
        if not self._brackets.endswith(b"{"):
            return False
        before = self._data[max(self._start, at - _EXCERPT_BYTES) : at]
        return before.rstrip(b" \t").endswith(b"\n") and not before.rstrip().endswith(b":")

    def _emit(self, found: Documents, end: int) -> None:
        if self._oversized or end - self._start > self._most_bytes:
            found.unreadable.append(self._oversized or self._too_long())
        else:
            found.texts.append(self._data[self._start : end])
            found.lines.append(self.line)
        self._oversized = None
        self._brackets.clear()
        self._skip_to(end)

    def _skip_to(self, position: int) -> None:
        self.line += self._data.count(b"\n", self._start, position)
        self._start = self._position = position

    def _too_long(self) -> Unreadable:
        return too_long(self.line, self._data[self._start :], self._most_bytes)

    def _forget(self) -> None:
        """Drop an oversized record's text, but keep track of where it will end."""
        self._oversized = self._oversized or self._too_long()
        self._skip_to(self._position)
        rest = self._data[self._start :]
        escaping = (len(rest) - len(rest.rstrip(b"\\"))) % 2
        self._data, self._start, self._position = rest[:1] + b"\\" * escaping, 0, 0

    def _finish(self, found: Documents) -> None:
        if self._brackets or self._oversized:
            self._emit(found, len(self._data))
        elif self._in_array:
            cause = "The array is never closed, so records may be missing."
            found.unreadable.append(Unreadable(self.line, cause, ""))


def too_long(line: int, start: bytes, most_bytes: int) -> Unreadable:
    excerpt = start[:_EXCERPT_BYTES].decode(errors="replace")
    return Unreadable(line, f"The record is longer than {most_bytes:,} bytes.", f"{excerpt}...")
