"""Confluent's wire format: a zero byte, a schema id of four bytes, and then the value.

For Protobuf the value follows the path of its message in the schema's file: a count and that many
indexes, all zigzag varints. The path of the first message is shortened to one zero.
"""

ID_END = 5
_MAX_VARINT_BYTES = 5


def header(schema_id: int, path: tuple[int, ...]) -> bytes:
    numbers = () if not path else (0,) if path == (0,) else (len(path), *path)
    return b"\0" + schema_id.to_bytes(4) + b"".join(map(_varint, numbers))


def schema_id_of(payload: bytes, format_name: str) -> int:
    if len(payload) < ID_END or payload[0] != 0:
        raise ValueError(
            f"It does not start with a zero byte and a schema id, as {format_name} does. "
            "Check the topic's format."
        )
    return int.from_bytes(payload[1:ID_END])


def path_of(payload: bytes) -> tuple[tuple[int, ...], int]:
    """Return the path of a Protobuf payload's message, and where the message starts."""
    count, position = _read_varint(payload, ID_END)
    path = []
    for _ in range(count):
        index, position = _read_varint(payload, position)
        path.append(index)
    return tuple(path) or (0,), position


def _varint(number: int) -> bytes:
    rest, low = number * 2, bytearray()
    while rest > 0x7F:
        low.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*low, rest])


def _read_varint(payload: bytes, start: int) -> tuple[int, int]:
    number = 0
    for place, byte in enumerate(payload[start : start + _MAX_VARINT_BYTES]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            if number % 2:  # It is negative.
                break
            return number // 2, start + place + 1
    raise ValueError("The indexes of its Protobuf message cannot be read.")
