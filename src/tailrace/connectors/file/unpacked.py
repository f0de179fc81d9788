"""How a file is read if its source's format is SIGNALS, INFLUX or DEBEZIUM_JSON."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from time import time
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tailrace.connectors.file.chunks import BLOCK_BYTES, Chunks, line_blocks
from tailrace.connectors.file.signal_rows import SignalRows, as_utf8
from tailrace.connectors.file.signal_tables import SignalTable, choose_time, describe, is_row_id
from tailrace.connectors.file.sniffing import extension, is_csv, sniff
from tailrace.connectors.file.table_samples import MOST_SAMPLE_BYTES, sample_table
from tailrace.formats.influx.lines import is_line
from tailrace.formats.json_values import parse_json
from tailrace.formats.payload_lines import PayloadLines
from tailrace.formats.registry import unpacker_for
from tailrace.formats.signals.unpacker import SignalUnpacker
from tailrace.formats.unpacking import Unpacker
from tailrace.model.records import Field
from tailrace.model.sources import NO_OPTIONS, Source
from tailrace.operators.base import Context

if TYPE_CHECKING:
    from tailrace.connectors.file.sniffing import Layout

_FIRST_RECORDS = 2000


class UnpackedFile:
    """Looks at a file's first lines once, and then makes readers for it."""

    def __init__(self, source: Source, path: str, say: Callable[[str], None]) -> None:
        self._source, self._path, self._say = source, path, say
        self._name = "stdin" if path == "-" else os.path.basename(path)
        self._table: SignalTable | None = None
        self._has_rows = False  # A table that had only its header must be looked at again.
        self._row_ids: set[str] = set()

    def sniff(
        self, head: bytes, whole: Callable[[], Chunks] | None, *, is_all: bool
    ) -> "Layout | None":
        """Return what `sniffing.sniff` does. `whole` reads the text again, unless it is a pipe."""
        suffix = extension(self._path)
        if self._table and self._has_rows:
            return self._table.header
        if b"\n" not in head.lstrip() and not is_all:
            return None
        if not is_csv(head, suffix):
            if not is_all and whole:
                return None
            self._row_ids = {"id"} if is_row_id("id", list(_ids(head))) else set()
            return sniff(
                head,
                suffix,
                (),
                replace(NO_OPTIONS, records_at=self._source.files.records_at),
                is_all=is_all,
            )
        is_signals = self._source.value_format.name == "SIGNALS"
        if not (is_signals and head.strip()) or is_line(head.decode(errors="replace")):
            return "lines"
        if not is_all:
            return None
        self._table = self._find_table(as_utf8(head), whole)
        return self._table.header

    def unpacker(self, fields: Sequence[Field]) -> Unpacker:
        unpacker = unpacker_for(fields, self._source)
        if isinstance(unpacker, SignalUnpacker):
            unpacker.default_topic, unpacker.documents.row_ids = self._name, self._row_ids
        return unpacker

    def reader(self, fields: Sequence[Field]) -> PayloadLines | SignalRows:
        unpacker = self.unpacker(fields)
        if self._table and isinstance(unpacker, SignalUnpacker):
            say = self._say

            def log(reason: str, message: str) -> None:
                say(message)

            context = Context(log, say, {}, say, log)
            return SignalRows(self._table, unpacker, context)
        return PayloadLines(unpacker)

    def _find_table(self, head: bytes, whole: Callable[[], Chunks] | None) -> SignalTable:
        suffix, format_ = extension(self._path), self._source.value_format
        is_whole = whole is not None and len(head) < BLOCK_BYTES
        lines = head + b"\n" if is_whole else head[: head.rfind(b"\n") + 1]
        sample, header = sample_table(
            head, iter([lines]), suffix, _FIRST_RECORDS, is_whole=is_whole
        )
        guess = choose_time(sample, None, self._say)
        if guess and format_.time_pattern and (guess.pattern or guess.choices):
            guess = replace(guess, pattern=format_.time_pattern, choices={})
        if guess and guess.choices:
            if whole and not is_whole:  # Later dates may show which part is the day.
                blocks = chain([lines], _last_lines(whole()))
                sample, _ = sample_table(head, blocks, suffix, 100 * _FIRST_RECORDS, is_whole=False)
            written = os.path.getmtime(self._path) if whole and self._path != "-" else time()
            guess = choose_time(
                sample, int(written * 1000), lambda m: self._say(f"{self._name}: {m}")
            )
        self._has_rows = bool(sample.rows)
        if guess is None and sample.rows:
            self._say(f"No time was found in {self._name}, so its rows are timed as they are read.")
        return describe(sample, header, guess, format_.zone)


def _last_lines(chunks: Chunks) -> Chunks:
    """Yield the last line of each block, as a sample of the whole text."""
    for number, block in enumerate(line_blocks(chunks)):
        if number * BLOCK_BYTES > 8 * MOST_SAMPLE_BYTES:
            return
        if number and block.endswith(b"\n"):
            yield as_utf8(block[block.rfind(b"\n", 0, -1) + 1 :])


def _ids(head: bytes) -> Iterator[Any]:
    for line in head.split(b"\n")[:_FIRST_RECORDS]:
        with suppress(ValueError, TypeError, KeyError):
            yield parse_json(line.strip(b"[], \r"))["id"]
