"""Functions of text, and of bytes where ksqlDB has both. Positions count from 1."""

import re
from typing import Any

from tailrace.functions.scalar.utf16 import from_units, to_units, unit_count
from tailrace.functions.signatures import (
    Bytes,
    Call,
    Inline,
    Integer,
    String,
    Text,
    calling,
    scalar,
)
from tailrace.model.types import BYTES

MAX_PADDED_LENGTH = 1_000_000
_BLANKS = "".join(map(chr, range(ord(" ") + 1)))


@scalar(examples={"UCASE('Press 4')": "PRESS 4"}, can_fail=False)
def ucase(text: String) -> Inline[String]:
    """Return the text in upper case."""
    return Inline(f"{text}.upper()")


@scalar(examples={"LCASE('Press 4')": "press 4"}, can_fail=False)
def lcase(text: String) -> Inline[String]:
    """Return the text in lower case."""
    return Inline(f"{text}.lower()")


@scalar(examples={"INITCAP('MAIN drive-belt')": "Main Drive-belt"}, can_fail=False)
def initcap(text: String) -> String:
    """Return the text in lower case, but for its first character and each after white space."""
    return re.sub(r"(?a)(?<!\S)\S", lambda first: first[0].upper(), text.lower())


@scalar(examples={"TRIM('  a b ')": "a b"}, can_fail=False)
def trim(text: String) -> Inline[String]:
    """Remove spaces and ASCII control characters, such as tabs, from both ends."""
    return Inline(f"{text}.strip({{blanks}})", blanks=_BLANKS)


@scalar(examples={"LEN('pump')": 4, "LEN('🔥')": 2}, can_fail=False)
def len_(text: String) -> Inline[Integer]:
    """Return the number of bytes, or of UTF-16 units, in which all positions in text count."""
    return Inline(f"len({text}) if {text}.isascii() else {{units}}({text})", units=unit_count)


@scalar(name="LEN", examples={"LEN(TO_BYTES('é', 'utf8'))": 2}, can_fail=False)
def len_bytes(data: Bytes) -> Inline[Integer]:
    return Inline(f"len({data!s})")


@scalar(examples={"CONCAT('line', NULL, '-7')": "line-7"}, can_fail=False)
def concat(first: Text | None, *others: Text | None, call: Call) -> Inline[Text]:
    """Join the arguments, leaving out those that are NULL."""
    empty = repr(b"" if call.type == BYTES else "")
    parts = [
        f"{part!s}" if argument.value is not None else f"({part!s} or {empty})"
        for part, argument in zip((first, *others), call.arguments, strict=True)
    ]
    return Inline(" + ".join(parts) if len(parts) <= 3 else f"{empty}.join(({', '.join(parts)}))")


@scalar(examples={"CONCAT_WS('/', 'hall', NULL, 'press')": "hall/press"}, can_fail=False)
def concat_ws(separator: Text, first: Text | None, *others: Text | None) -> Text:
    """Join the arguments with a separator between them, leaving out those that are NULL."""
    parts: tuple[Any, ...] = (first, *others)
    return separator.join([part for part in parts if part is not None])


@scalar(
    examples={"SUBSTRING('conveyor', 4, 3)": "vey", "SUBSTRING('conveyor', -2)": "or"},
    can_fail=False,
)
def substring(text: Text, position: Integer, length: Integer = -1, *, call: Call) -> Inline[Text]:
    """Return the part that starts at a position, up to a length or else to the end.

    A negative position counts from the end, and 0 is the same as 1.
    """
    bounds = (position, length)[: len(call.arguments) - 1]
    general = calling(_substring, text, *bounds)
    known = [each.value for each in call.arguments[1:] if isinstance(each.value, int)]
    if len(known) < len(bounds) or min(known) < 0:
        return general
    start = max(known[0] - 1, 0)
    return Inline(
        f"{text!s}[{{part}}] if {text!s}.isascii() else {general.template}",
        part=slice(start, start + known[1] if len(known) > 1 else None),
        function=_substring,
    )


def _substring(text: Text, position: int, length: int | None = None) -> Text:
    units = to_units(text)
    start = max(len(units) + position if position < 0 else position - 1, 0)
    return from_units(units[start : None if length is None else start + max(length, 0)])


@scalar(
    examples={
        "INSTR('a-b-c', '-')": 2,
        "INSTR('a-b-c', '-', -1)": 4,
        "INSTR('a-b-c', '-', 1, 3)": 0,
    },
    can_fail=False,
)
def instr(
    text: String | None, part: String | None, position: Integer = 1, occurrence: Integer = 1
) -> Integer:
    """Return where a part occurs in a text; 0 if it does not, or if either is NULL.

    The search starts at a position. A negative one counts from the end and searches backward.
    """
    if text is None or part is None:
        return 0
    text, part = to_units(text), to_units(part)
    if occurrence < 1 or not 1 <= abs(position) <= len(text):
        return 0
    if position > 0:
        return _find(text, part, position - 1, occurrence) + 1
    found = _find(text[::-1], part[::-1], -position - 1, occurrence)
    return 0 if found < 0 else len(text) - found - len(part) + 1


def _find(text: str, part: str, start: int, occurrence: int) -> int:
    found = text.find(part, start)
    while found >= 0 and (occurrence := occurrence - 1):
        found = text.find(part, found + 1)
    return found


@scalar(examples={"REPLACE('1,5,9', ',', '; ')": "1; 5; 9"}, can_fail=False)
def replace(text: String, old: String, new: String) -> Inline[String]:
    """Replace every occurrence of one text with another."""
    return Inline(f"{text}.replace({old}, {new})")


@scalar(examples={"LPAD('42', 5, '0')": "00042", "LPAD('press', 2, '0')": "pr"})
def lpad(text: Text, length: Integer, padding: Text) -> Text | None:
    """Bring a text to a length by repeating the padding before it, or by cutting off its end.

    Empty padding or a negative length gives NULL. A length over 1,000,000 is a failure.
    """
    if length < 0 or not padding:
        return None
    units = to_units(text)[:length]
    return from_units(_filler(padding, len(units), length) + units)


@scalar(examples={"RPAD('ok', 5, '.-')": "ok.-."})
def rpad(text: Text, length: Integer, padding: Text) -> Text | None:
    """Like LPAD, with the padding after the text."""
    if length < 0 or not padding:
        return None
    units = to_units(text)[:length]
    return from_units(units + _filler(padding, len(units), length))


def _filler(padding: Text, present: int, length: int) -> Text:
    if length > MAX_PADDED_LENGTH:
        raise ValueError(f"LPAD and RPAD go up to {MAX_PADDED_LENGTH:,} in length, not {length:,}.")
    units, missing = to_units(padding), length - present
    return (units * (missing // len(units) + 1))[:missing]


@scalar(
    examples={"SPLIT('a//b', '/')": ["a", "", "b"], "SPLIT('ab', '')": ["a", "b"]}, can_fail=False
)
def split(text: Text, delimiter: Text) -> Inline[list[Text]]:
    """Return the parts between delimiters. An empty delimiter splits after each character."""
    return Inline(
        f"{text!s}.split({delimiter!s}) if {delimiter!s} else {{singles}}({text!s})",
        singles=_singles,
    )


def _singles(text: Text) -> list[Text]:
    return [text[at : at + 1] for at in range(len(text) or 1)]


@scalar(examples={"SPLIT_TO_MAP('a=1;b=2;c', ';', '=')": {"a": "1", "b": "2"}}, can_fail=False)
def split_to_map(
    text: String, entry_delimiter: String, value_delimiter: String
) -> dict[String, String] | None:
    """Split a text into entries, and each into a key and a value. The last of a key wins.

    An entry with no value delimiter is left out. An empty delimiter gives NULL.
    """
    if not entry_delimiter or not value_delimiter:
        return None
    entries = (entry.split(value_delimiter, 2) for entry in text.split(entry_delimiter))
    return {entry[0]: entry[1] for entry in entries if len(entry) > 1}


@scalar(examples={"CHR(176)": "°"}, can_fail=False)
def chr_(code_point: Integer) -> String | None:
    r"""Return the character of a Unicode code point or of `\uXXXX` escapes; NULL if invalid."""
    return from_units(chr(code_point)) if 0 <= code_point <= 0x10FFFF else None


@scalar(name="CHR", examples={r"CHR('\u00b5')": "µ"}, can_fail=False)
def chr_escaped(escapes: String) -> String | None:
    if not re.fullmatch(r"(?:\\u[0-9a-fA-F]{4})+", escapes):
        return None
    return from_units(escapes.encode().decode("unicode_escape"))
