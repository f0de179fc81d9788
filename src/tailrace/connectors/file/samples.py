"""The first records of a file whose columns are not known, with a type for each column."""

from collections.abc import Iterator
from itertools import chain, tee

from msgspec.structs import replace

from tailrace.connectors.file.chunks import (
    BLOCK_BYTES,
    MOST_RECORD_BYTES,
    Chunks,
    line_blocks,
)
from tailrace.connectors.file.input_file import InputFile, without_mark
from tailrace.connectors.file.paths import is_parquet
from tailrace.connectors.file.sniffing import extension, is_csv, sniff
from tailrace.connectors.file.table_samples import MOST_SAMPLE_BYTES, sample_table
from tailrace.formats.guessing.documents import record_paths
from tailrace.formats.guessing.outliers import Found
from tailrace.formats.guessing.samples import FIRST_RECORDS, Sample, of_objects, of_typed
from tailrace.formats.json_documents import DocumentCutter
from tailrace.formats.json_paths import records_at
from tailrace.formats.json_values import parse_json
from tailrace.model.errors import DataError
from tailrace.model.records import Field
from tailrace.model.sources import FileOptions


def take_sample(path: str, count: int | None, encoding: str | None = None) -> Sample:
    """With no count, all of a text is looked at, up to MOST_SAMPLE_BYTES."""
    if is_parquet(path):
        return _sample_parquet(path, count or FIRST_RECORDS)
    return _Text(path, (), (), FileOptions(encoding=encoding)).sample(count)


def _sample_parquet(path: str, count: int) -> Sample:
    from tailrace.connectors.file.parquet_file import ParquetFile
    from tailrace.formats.parquet import sql_type

    file = ParquetFile(path, (), ())
    columns = {each.name: sql_type(each.type) for each in file.columns()}
    fields = [Field(*column) for column in columns.items()]
    batches = (frame.dicts() for frame in file.frames(min(count, FIRST_RECORDS), fields))
    return of_typed(columns, chain.from_iterable(batches), count)


class _Text(InputFile):
    _is_cut = False  # The text goes on past the limit.

    def sample(self, count: int | None) -> Sample:
        with self._opened() as descriptor:
            rest = self._bounded(without_mark(self._plain_text(self._chunks(descriptor))[0]))
            blocks, lines = [], 0
            for block in rest:
                blocks.append(block)
                lines += block.count(b"\n")
                if count and lines > count and sum(map(len, blocks)) >= BLOCK_BYTES:
                    break
            head, chunks, suffix = b"".join(blocks), chain(blocks, rest), extension(self._path)
            if not head.strip():
                raise DataError("It is empty.")
            if is_csv(head[:BLOCK_BYTES], suffix):
                is_whole = (not count or lines <= count) and not self._is_cut
                sample, _ = sample_table(
                    head, self._lines(chunks), suffix, count, is_whole=is_whole
                )
            else:
                sample = self._sample_json(head, chunks, count)
        for each in (sample, *sample.nested):
            each.is_whole &= not self._is_cut
            each.options = replace(each.options, encoding=self._options.encoding)
        return sample

    def _sample_json(self, head: bytes, chunks: Chunks, count: int | None) -> Sample:
        paths = record_paths(head)
        chunks, *copies = tee(chunks, 1 + len(paths))
        suffix = extension(self._path)
        if sniff(head[:BLOCK_BYTES], suffix, (), self._options, is_all=True) == "documents":
            sample = of_objects(self._documents(chunks), count)
        else:
            lines = (line for block in self._lines(chunks) for line in block.split(b"\n")[:-1])
            sample = of_objects(_objects(enumerate(lines, 1)), count)
        for path, copy in zip(paths, copies, strict=True):
            inner = of_objects(self._documents(records_at(copy, path)), count)
            sample.nested.append(replace(inner, options=FileOptions(records_at=path)))
        return sample

    def _bounded(self, chunks: Chunks) -> Chunks:
        size = 0
        for chunk in chunks:
            if (size := size + len(chunk)) > MOST_SAMPLE_BYTES:
                self._is_cut = True
                return
            yield chunk

    def _lines(self, chunks: Chunks) -> Chunks:
        for block in line_blocks(chunks):
            if block.endswith(b"\n"):
                yield block
            elif not self._is_cut:
                yield block + b"\n"

    def _documents(self, chunks: Chunks) -> Iterator[Found]:
        cutter = DocumentCutter(MOST_RECORD_BYTES)
        for chunk in chain(chunks, [b""]):
            if chunk or not self._is_cut:
                found = cutter.cut(chunk)
                yield from _objects(zip(found.lines, found.texts, strict=True))
                yield from (f"line {bad.line}: {bad.message}" for bad in found.unreadable)


def _objects(texts: Iterator[tuple[int, bytes]]) -> Iterator[Found]:
    for line, text in texts:
        try:
            if text.strip() and (value := parse_json(text)) is not None:
                yield value if isinstance(value, dict) else f"line {line}: It is not an object."
        except ValueError as error:
            yield f"line {line}: {error}"
