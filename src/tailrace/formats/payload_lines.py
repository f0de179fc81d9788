"""Text in which each line is a payload, as in a file or in the body of a request."""

from collections.abc import Sequence

from tailrace.formats.unpacking import Unpacker
from tailrace.model.records import Batch

Payloads = list[tuple[int, bytes]]  # Each with the number of its first line.


def split_lines(block: bytes, first_line: int) -> Payloads:
    """Leave out blank lines and comments. In line protocol, a quoted text may span lines."""
    if block.lstrip()[:1] in (b"{", b"[") or b'="' not in block:
        lines = enumerate(map(bytes.strip, block.split(b"\n")), first_line)
        return [(number, line) for number, line in lines if line and line[:1] != b"#"]
    from tailrace.formats.influx.lines import lines_of  # Every run over files loads this module.

    texts = lines_of(block.decode(errors="surrogateescape"))
    return [(first_line + index, text.encode(errors="surrogateescape")) for index, text in texts]


class PayloadLines:
    """Reads the lines or the JSON documents of a file."""

    def __init__(self, unpacker: Unpacker) -> None:
        self._unpacker = unpacker
        self.lines = 0  # In the latest block.

    def read(self, block: bytes, first_line: int) -> Batch:
        self.lines = block.count(b"\n") + (block[-1:] not in (b"", b"\n"))
        for line, payload in split_lines(block, first_line):
            self._unpacker.add(None, payload, line, None)
        return self._unpacker.take()

    def read_records(self, records: Sequence[bytes], lines: Sequence[int]) -> Batch:
        for line, payload in zip(lines, records, strict=True):
            self._unpacker.add(None, payload, line, None)
        return self._unpacker.take()
