"""The Protobuf bytes of a Sparkplug B payload. The schema is fixed, so no library is needed.

A message is read as a map from field numbers to values. The numbers are those of the
specification's `Payload`, `Metric` and `Template` messages.
"""

import re
from functools import lru_cache
from struct import Struct as Layout
from struct import error as LayoutError
from typing import Any

Fields = dict[int, Any]

TIMESTAMP, METRICS, SEQUENCE, IS_DEFINITION = 1, 2, 3, 5  # Of a payload or a template.
NAME, ALIAS, METRIC_TIME, DATATYPE, IS_NULL, PROPERTIES = 1, 2, 3, 4, 7, 9
INT, LONG, FLOAT, DOUBLE, BOOLEAN, STRING, BYTES, DATA_SET, TEMPLATE = range(10, 19)

_FLOAT, _DOUBLE = Layout("<f"), Layout("<d")
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # By datatype: Int8, Int16, Int32 and Int64.
_ARRAYS = dict(zip(range(22, 32), "bhiqBHIQfd", strict=True))  # Int8Array to DoubleArray.
_BAD_QUALITIES = (0, 500)  # Bad, and stale.
_VARINT = rb"[\x80-\xff]{0,9}+[\x00-\x7f]"
_USUAL_METRIC = re.compile(
    rb"(\x10%b)((?:[\x18\x20\x28\x30\x38]%b){0,5}+)(?:\x69(.{8})|(.*+))" % (_VARINT, _VARINT),
    re.DOTALL,
)


def rebirth_request(time_ms: int) -> bytes:
    """Return the command that has a node send its births again."""
    name, is_boolean = b"Node Control/Rebirth", 11
    metric = bytes([NAME << 3 | 2, len(name), *name, DATATYPE << 3, is_boolean, BOOLEAN << 3, 1])
    time = [time_ms >> shift & 127 | 128 for shift in range(0, time_ms.bit_length(), 7)]
    time[-1] &= 127
    return bytes([TIMESTAMP << 3, *time, METRICS << 3 | 2, len(metric), *metric])


def read_message(data: bytes, repeated: tuple[int, ...] = ()) -> Fields:
    """A field whose number is in `repeated` gives a list. Raises ValueError."""
    fields: Fields = {number: [] for number in repeated}
    value: Any
    at, end = 0, len(data)
    try:
        while at < end:
            tag, at = (data[at], at + 1) if data[at] < 128 else _varint(data, at)
            kind, value = tag & 7, None
            if kind == 0 or kind == 2:
                size, at = (data[at], at + 1) if data[at] < 128 else _varint(data, at)
                value, at = (data[at : at + size], at + size) if kind else (size, at)
            elif kind == 1:
                value, at = _DOUBLE.unpack_from(data, at)[0], at + 8
            elif kind == 5:
                value, at = _shortest(_FLOAT.unpack_from(data, at)[0]), at + 4
            if value is None or at > end or tag < 8:
                raise IndexError
            if tag >> 3 in repeated:
                fields[tag >> 3].append(value)
            else:
                fields[tag >> 3] = value
    except (IndexError, LayoutError):
        raise ValueError("It is not a Sparkplug B payload, or it is cut short.") from None
    return fields


_read_part = lru_cache(maxsize=2**14)(read_message)


def read_metric(data: bytes) -> Fields:
    """Return what `read_message` does, but faster for the usual metric, which ends in a number.

    The bytes before that number are its alias, its time and its datatype. The alias repeats from
    message to message and the rest from metric to metric, so each is decoded only once.
    """
    if (found := _USUAL_METRIC.fullmatch(data)) is None:
        return read_message(data)
    alias, rest, double, other = found.groups()
    fields = _read_part(alias) | _read_part(rest)
    if double:
        fields[DOUBLE] = _DOUBLE.unpack(double)[0]
        return fields
    return fields | read_message(other)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    for byte in data[at : at + 10]:
        number |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            return number & (2**64 - 1), at + shift // 7
    raise IndexError


def _shortest(number: float) -> float:
    """Return 21.7, and not 21.700000762939453, if both are the same Float."""
    short = float(f"{number:.7g}")
    return short if abs(short) < 3e38 and _FLOAT.pack(short) == _FLOAT.pack(number) else number


def value_of(metric: Fields, datatype: int | None) -> Any:
    """Return a metric's value, or None if it has none. Raises ValueError, with the cause."""
    if metric.get(IS_NULL):
        return None
    if PROPERTIES in metric and _quality(metric[PROPERTIES]) in _BAD_QUALITIES:
        raise ValueError("its quality is bad or stale")
    if (number := metric.get(DOUBLE, metric.get(FLOAT))) is not None:
        return float(number)
    if (whole := metric.get(INT, metric.get(LONG))) is not None:
        bits = _SIGNED_BITS.get(datatype or 0)
        return (whole + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1) if bits else whole + 0
    if BOOLEAN in metric:
        return bool(metric[BOOLEAN])
    if STRING in metric:
        return metric[STRING].decode()
    if BYTES in metric and datatype in _ARRAYS:
        layout = Layout(f"<{_ARRAYS[datatype]}")
        if len(metric[BYTES]) % layout.size == 0:
            return [item for (item,) in layout.iter_unpack(metric[BYTES])]
    if BYTES in metric or DATA_SET in metric:
        raise ValueError("it is bytes, a file or a data set")
    return None


def _quality(properties: bytes) -> Any:
    if b"Quality" not in properties:
        return None
    fields = read_message(properties, repeated=(1, 2))  # Its keys, and its values.
    quality = dict(zip(fields[1], fields[2], strict=False)).get(b"Quality")
    return quality and read_message(quality).get(3)
