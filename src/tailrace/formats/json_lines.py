"""JSON Lines to rows: a line holds one object, or is blank."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from decimal import Decimal
from io import BytesIO
from typing import Any

from msgspec import Raw, json

from tailrace.formats.adaptive import AdaptiveReader, Decode
from tailrace.formats.json_values import parse_json
from tailrace.model.records import Batch, Field


class JsonReader(AdaptiveReader):
    skipped = Raw
    fraction = Decimal
    foreign = False

    def __init__(self, fields: Sequence[Field]) -> None:
        super().__init__(fields)
        self.lines = 0  # In the latest block.

    def read(self, block: bytes, first_line: int) -> Batch:
        """Read whole lines; the last one need not end with a line break."""
        if (
            self._all_fitted
            and block.endswith(b"\n")
            and (batch := self._read_block(block, first_line))
        ):
            return batch
        lines = BytesIO(block).readlines()
        self.lines = len(lines)
        return self.read_records(lines, range(first_line, first_line + len(lines)))

    def _read_block(self, block: bytes, first_line: int) -> Batch | None:
        """Read a block as an array with a comma at each line break.

        `decode_lines` would take objects that share a line or span two. Here each such fault is
        malformed or changes the count. Two could cancel out only if a line break stood in for a
        comma inside a record, and a comma for a line break; the rows are then still the writer's.
        """
        items = block.replace(b"\n", b",\n")
        self.lines = len(items) - len(block)
        lines: list[bytes] = []

        def origin(index: int) -> tuple[int, str]:
            if not lines:
                lines.extend(block.split(b"\n"))
            return first_line + index, self._text(lines[index])

        array = b"".join((b"[", memoryview(items)[:-2], b"]"))
        return self._read_together(array, self.lines, origin)

    def _fit(self, type_: Any) -> Decode:
        return json.Decoder(type_, float_hook=Decimal).decode

    def _parse(self, record: bytes) -> Any:
        if record.isspace():
            raise ValueError("The line is blank.")
        return parse_json(record.rstrip())

    def _text(self, record: bytes) -> str:
        return record.removeprefix(BOM_UTF8).decode("utf-8", "replace").strip()
