"""Reads one line of InfluxDB's protocol: `measurement,tag=a field=1.5,count=3i 1700000000`."""

import re
from collections.abc import Iterator
from typing import Any

from tailrace.formats.json_values import shown

_BOOLEANS = {
    **dict.fromkeys(("t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("f", "F", "false", "False", "FALSE"), False),
}
_SERIES = r"(?:[^\\ \n]|\\.)++"
_NAME = r"(?:[^\\,= \n]|\\.)++"
_QUOTED = r'"(?:[^\\"]|\\[\s\S])*+"'
_FIELD = rf'({_NAME})=({_QUOTED}|[^", \n]*+)'
_LINE = re.compile(rf"({_SERIES}) ++({_FIELD}(?:,{_FIELD})*+)(?: ++(?P<time>\S++))?+\s*+")
_FIELDS = re.compile(_FIELD)
_TAGGED = re.compile(rf"((?:[^\\,]|\\.)++)((?:,{_NAME}=(?:[^\\,]|\\.)++)*+)")
_TAGS = re.compile(rf",({_NAME})=((?:[^\\,]|\\.)++)")
_ESCAPED = re.compile(r"\\([,= ])")
_ESCAPED_IN_TEXT = re.compile(r'\\(["\\])')
_WHOLE = re.compile(r"-?\d{1,20}", re.ASCII)
# A line ends at a line break, unless that is inside the quotes of a field's value.
_WHOLE_LINE = re.compile(
    rf"[ \t]*+(?!#){_SERIES} ++(?:{_NAME}=(?:{_QUOTED}|[^\", \n]*+),?+)++[^\n]*+|[^\n]++"
)
_START = re.compile(
    rf'\s*+(?:#[^\n]*+\s++)*+{_SERIES} ++{_NAME}=(?:[-+.\d"]|(?i:true|false|t|f|nan)(?![^,\s]))'
)
_MEASUREMENT = re.compile(rb"(?:[^\\, ]|\\.)++")
_NO_LINE = "It is not line protocol, which is: measurement,tag=a field=1 time."


def is_line(text: str) -> bool:
    """Say whether a text starts as line protocol does, after any comments."""
    return _START.match(text) is not None


def text_of(payload: bytes) -> str:
    try:
        text = payload.decode()
    except UnicodeDecodeError:
        raise ValueError("It is not UTF-8 text.") from None
    if not text.strip():
        raise ValueError("The message is empty.")
    return text


def measurement_of(line: bytes) -> str:
    found = _MEASUREMENT.match(line)
    return _plain(found[0].decode(errors="replace")) if found else ""


def to_ms(time: int, unit_ns: int) -> int:
    if not -(2**63) < time * unit_ns < 2**63:
        raise ValueError("Its time is out of range. Check the precision.")
    return time * unit_ns // 10**6


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank or a comment, with its index."""
    if '"' in text:
        index = position = 0
        for found in _WHOLE_LINE.finditer(text):
            index, position = index + text.count("\n", position, found.start()), found.start()
            if (line := found[0].strip()) and line[0] != "#":
                yield index, line
    else:
        for index, line in enumerate(text.split("\n")):
            if (line := line.strip()) and line[0] != "#":
                yield index, line


def parse_line(line: str, faults: list[str]) -> tuple[str, dict[str, Any], int | None]:
    """Return a line's series as it is written, its fields, and its time in an unknown unit.

    A field that cannot be read is added to `faults`. Any other fault raises ValueError.
    """
    parts, time = line.split(" "), None
    if 2 <= len(parts) <= 3 and parts[1] and "\\" not in line and '"' not in line:
        series, time = parts[0], parts[2] if len(parts) == 3 else None
        pairs: list[Any] = [pair.partition("=") for pair in parts[1].split(",")]
    elif found := _LINE.fullmatch(line):
        series, time = found[1], found["time"]
        pairs = [(_plain(name), "=", text) for name, text in _FIELDS.findall(found[2])]
    else:
        raise ValueError(_NO_LINE)
    if time is not None and not _WHOLE.fullmatch(time):
        raise ValueError(f"Its time {shown(time)} is not a whole number.")
    fields: dict[str, Any] = {}
    for name, equals, text in pairs:
        if not (name and equals):
            raise ValueError(_NO_LINE)
        if (value := _value(text)) is None:
            faults.append(f"The value of {shown(name)} was left out: {shown(text)} is no value.")
        else:
            fields[name] = value
    return series, fields, None if time is None else int(time)


def _value(text: str) -> Any:
    last = text[-1:]
    try:
        if last.isdigit() or last == ".":
            return float(text)
        if last == "i" or last == "u":
            return int(text[:-1])
    except ValueError:
        return None
    return _ESCAPED_IN_TEXT.sub(r"\1", text[1:-1]) if last == '"' else _BOOLEANS.get(text)


def parse_series(series: str) -> tuple[str, dict[str, str]]:
    """Return the measurement and the tags."""
    if not (found := _TAGGED.fullmatch(series)):
        raise ValueError(f"{shown(series)} is not a measurement with tags, such as cpu,host=a.")
    return _plain(found[1]), {_plain(name): _plain(tag) for name, tag in _TAGS.findall(found[2])}


def series_name(measurement: str, tags: dict[str, str]) -> str:
    """The tags are sorted, so that a series has one name in whatever order they are sent."""
    return measurement + "".join(f",{name}={tag}" for name, tag in sorted(tags.items()))


def _plain(name: str) -> str:
    return _ESCAPED.sub(r"\1", name) if "\\" in name else name
