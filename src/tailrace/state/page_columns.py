"""The columns of a packed page. An entry is restored by a list of steps, one for each column.

A step is a kind, the place in the row that it fills, and three arguments. Constant columns need no
step. The others take their numbers from the entry's bytes, in the order of the steps.
"""

import struct
from collections.abc import Iterator, Sequence
from math import floor
from operator import add, sub
from typing import Any

from msgspec import msgpack

Step = tuple[int, int, Any, int, int]

# What each kind gives, where n is the entry's next number and a, b and c are the arguments:
_INTEGER = 0  # n + a
_SCALED = 1  # (n + a) / b
_COPY = 2  # row[b]
_RAW = 3  # n
_AFTER = 4  # n + a + row[b], as for the second of some times.
_IN_STEP = 5  # n + a + row[b] + (row[b] - row[c]), as for the later ones.
_CORRECTED = 6  # What the step before gave, plus n. A sum of decimals is a little off.
_LISTED = 7  # The item of the list a that is this entry's.

_SCALES = [10**digits for digits in range(7)]
_SAMPLE = 16
_CODES = "BHIIQQQQ"  # By the number of bytes needed, from one on.
_encode = msgpack.Encoder().encode

Encoding = list[tuple[Step, str, Sequence[Any]]]  # Each step, with the format of its numbers.


def encode_columns(rows: list[list[Any]], known: int) -> tuple[str, list[Any], list[Step], bytes]:
    """Return a `struct` format, the constants, the steps and the planes of rows of one shape.

    The reader has the first `known` columns already.
    """
    columns = list(zip(*rows, strict=True))
    constants: list[Any] = [None] * len(columns)
    encoding: Encoding = []
    places: dict[bytes, int] = {}
    integers: list[int] = []  # The places of the columns of integers so far.
    for place, values in enumerate(columns):
        # As MessagePack, 0.0 differs from -0.0 and NaN equals itself.
        data, kind = _encode(values), type(values[0])
        first = places.setdefault(data, place)
        if place < known:
            continue
        if first < known or (first < place and constants[first] is None and kind is not type(None)):
            encoding.append(((_COPY, place, 0, first, 0), "", ()))
        elif data == _encode(values[:1] * len(values)):
            constants[place] = values[0]
        elif kind is float:
            encoding += _floats(place, values)
        else:
            found = _integers(place, columns, integers[-2:]) if kind is int else None
            encoding += found or [((_LISTED, place, values, 0, 0), "", ())]
        if kind is int:
            integers.append(place)
    planes = b"".join(plane for _, code, values in encoding for plane in _planes(code, values))
    code = "<" + "".join(code for _, code, _ in encoding)
    return code, constants[known:], [step for step, _, _ in encoding], planes


def restore(row: list[Any], steps: list[Step], numbers: Sequence[Any], at: int) -> None:
    """Fill in a row that has only its constants. It is number `at` of those that were encoded."""
    take = iter(numbers).__next__
    for kind, place, a, b, c in steps:
        if kind == _SCALED:
            row[place] = (take() + a) / b
        elif kind == _COPY:
            row[place] = row[b]
        elif kind == _INTEGER:
            row[place] = take() + a
        elif kind == _IN_STEP:
            row[place] = take() + a + 2 * row[b] - row[c]
        elif kind == _RAW:
            row[place] = take()
        elif kind == _AFTER:
            row[place] = take() + a + row[b]
        elif kind == _CORRECTED:
            row[place] += take()
        else:
            row[place] = a[at]


def _integers(place: int, columns: list[tuple[Any, ...]], earlier: list[int]) -> Encoding | None:
    """Store the integers, or how they differ from earlier columns if that has a smaller range."""
    values: Sequence[int] = columns[place]
    choices = [(_INTEGER, values)]
    if earlier:
        last, before = columns[earlier[-1]], columns[earlier[0]]
        choices.append((_AFTER, steps := list(map(sub, values, last))))
        choices.append((_IN_STEP, list(map(sub, steps, map(sub, last, before)))))
    kind, values = min(choices, key=lambda choice: _spread(choice[1]))
    b, c = (earlier[-1], earlier[0]) if kind != _INTEGER else (0, 0)
    return _from_lowest(kind, place, values, b, c)


def _spread(values: Sequence[int]) -> int:
    sample = sorted(values[:: len(values) // _SAMPLE + 1])
    return sample[-1 - len(sample) // 8] - sample[len(sample) // 8]


def _from_lowest(kind: int, place: int, values: Sequence[int], b: int, c: int) -> Encoding | None:
    lowest, highest = min(values), max(values)
    if not -(2**63) <= lowest <= highest < 2**63:
        return None
    code = _CODES[max((highest - lowest).bit_length() - 1, 0) // 8]
    return [((kind, place, lowest, b, c), code, [value - lowest for value in values])]


def _floats(place: int, values: Sequence[float]) -> Encoding:
    """Store them as integers if most have few decimal digits, and if that loses no bit."""
    raw: Encoding = [((_RAW, place, 0, 0, 0), "d", values)]
    sample = values[:: len(values) // _SAMPLE + 1]
    try:
        scale = next((each for each in _SCALES if _are_mostly_whole(sample, each)), None)
        if scale is None:
            return raw
        integers = [floor(value * scale + 0.5) for value in values]
    except (ValueError, OverflowError):  # NaN, or infinity.
        return raw
    if (encoding := _from_lowest(_SCALED, place, integers, scale, 0)) is None:
        return raw
    near, exact = [each / scale for each in integers], _encode(values)
    if _encode(near) == exact:
        return encoding
    errors = list(map(sub, values, near))
    if _encode(list(map(add, near, errors))) != exact:
        return raw
    return [*encoding, ((_CORRECTED, place, 0, 0, 0), "d", errors)]


def _are_mostly_whole(values: Sequence[float], scale: int) -> bool:
    misses = [abs((each := value * scale) - round(each)) > 1e-6 for value in values]
    return 4 * sum(misses) <= len(values)


def _planes(code: str, values: Sequence[Any]) -> Iterator[bytes]:
    if code:
        data, width = struct.pack(f"<{len(values)}{code}", *values), struct.calcsize(f"<{code}")
        yield from (data[place::width] for place in range(width))
