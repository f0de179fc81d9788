"""JSON Lines to rows: a line holds one object, or is blank."""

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

    def __init__(self, fields: Sequence[Field]) -> None:
        super().__init__(fields)
        self.lines = 0  # In the latest block.

    def read(self, block: bytes, first_line: int) -> Batch:
        """Read whole lines; the last one need not end with a line break."""
        # Not `decode_lines`, which also takes two objects on a line and one across lines.
        lines = BytesIO(block).readlines()
        self.lines = len(lines)
        return self.read_records(lines, range(first_line, first_line + len(lines)))

    def _fit(self, row_type: Any) -> Decode:
        return json.Decoder(row_type, float_hook=Decimal).decode

    def _parse(self, record: bytes) -> Any:
        if record.isspace():
            raise ValueError("The line is blank.")
        return parse_json(record.rstrip())

    def _text(self, record: bytes) -> str:
        return record.decode("utf-8-sig", "replace").strip()
