"""The first records of a file whose columns are not known, with a type for each column."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from tailrace.connectors.file.chunks import (
    BLOCK_BYTES,
    MOST_RECORD_BYTES,
    Chunks,
    line_blocks,
    plain_text,
)
from tailrace.connectors.file.input_file import InputFile, without_mark
from tailrace.connectors.file.paths import is_parquet
from tailrace.connectors.file.sniffing import extension, is_csv, separators_for, sniff
from tailrace.formats.cells import cell_reader
from tailrace.formats.coercion import coercer
from tailrace.formats.csv_header import Header
from tailrace.formats.csv_records import RecordCutter
from tailrace.formats.decimal_marks import Mark
from tailrace.formats.guessing.columns import NUMBER, fits, members, type_of_cells, type_of_values
from tailrace.formats.guessing.headers import guess_header
from tailrace.formats.json_documents import DocumentCutter
from tailrace.formats.json_values import parse_json, shown
from tailrace.model.errors import DataError
from tailrace.model.records import Field
from tailrace.model.types import STRING, SqlType, StructType

MOST_SAMPLE_BYTES = 32 * 2**20
MOST_COLUMNS = 2000

# A record as its format gives it, or why it cannot be read.
Found = dict[str, Any] | str


class Sample(Struct):
    columns: dict[str, SqlType]
    rows: list[dict[str, Any]]  # Of SQL values.
    faults: list[str]
    is_whole: bool
    doubts: list[str] = []


def take_sample(path: str, count: int) -> Sample:
    return _sample_parquet(path, count) if is_parquet(path) else _Text(path).sample(count)


def _sample_parquet(path: str, count: int) -> Sample:
    from tailrace.connectors.file.parquet_file import ParquetFile
    from tailrace.formats.parquet import sql_type

    file = ParquetFile(path, (), ())
    columns = {each.name: sql_type(each.type) for each in file.columns()}
    batches = file.objects([Field(*column) for column in columns.items()])
    objects, faults, is_whole = _first(chain.from_iterable(batches), count)
    return Sample(columns, _rows(objects, coercer(_struct(columns)), faults), faults, is_whole)


class _Text(InputFile):
    def __init__(self, path: str) -> None:
        super().__init__(path, (), ())
        self._is_cut = False

    def sample(self, count: int) -> Sample:
        with self._opened() as descriptor:
            blocks = without_mark(plain_text(self._chunks(descriptor))[0])
            head = b""
            while len(head) < BLOCK_BYTES and (chunk := next(blocks, b"")):
                head += chunk
            chunks, suffix = self._bounded(chain([head], blocks)), extension(self._path)
            if not head.strip():
                raise DataError("It is empty.")
            if is_csv(head, suffix):
                sample = _sample_csv(_header(head, suffix), self._lines(chunks), count)
            elif sniff(head, suffix, (), is_all=True) == "documents":
                sample = _sample_json(self._documents(chunks), count)
            else:
                lines = (line for block in self._lines(chunks) for line in block.split(b"\n")[:-1])
                sample = _sample_json(_objects(enumerate(lines, 1)), count)
        sample.is_whole &= not self._is_cut
        return sample

    def _bounded(self, chunks: Chunks) -> Chunks:
        size = 0
        for chunk in chunks:
            if self._is_cut or (size := size + len(chunk)) > MOST_SAMPLE_BYTES:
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
            if not self._is_cut:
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


def _sample_json(records: Iterator[Found], count: int) -> Sample:
    objects, faults, is_whole = _first(records, count)
    columns = {name: type_of_values(values) for name, values in members(objects).items()}
    if len(columns) > MOST_COLUMNS:
        fix = "Put names that are data inside an object of their own, which becomes a MAP."
        raise DataError(f"Its records have {len(columns):,} different names.", fix=fix)
    return Sample(columns, _rows(objects, coercer(_struct(columns)), faults), faults, is_whole)


def _header(head: bytes, suffix: str) -> Header:
    """Return the header that a run will find, given the names of the likeliest one."""
    lines = head.decode(errors="surrogateescape").split("\n")
    guessed = guess_header(lines, separators_for(suffix))
    names = list(filter(None, guessed.names)) if guessed else []
    if all(map(NUMBER.fullmatch, names)):
        raise DataError("It has no header.", fix="Add a first line that names the columns.")
    header = sniff(head, suffix, names, is_all=True)
    assert isinstance(header, Header)
    return header


def _sample_csv(header: Header, blocks: Chunks, count: int) -> Sample:
    names = [name for name in header.names if name]
    places = {name: header.names.index(name) for name in names if names.count(name) == 1}
    doubts = [f"{n} is left out: the header repeats it." for n in sorted({*names} - {*places})]
    if any(map(NUMBER.fullmatch, names)):
        doubts.append(f"Line {header.line} was taken for the header, though it holds a number.")
    objects, faults, is_whole = _first(_cells(header, places, blocks), count)
    columns, readers = {}, {}
    for name, place in places.items():
        cells, mark = [each[name] for each in objects], header.mark(place)
        columns[name] = type_of_cells(cells, mark)
        readers[name] = cell_reader(Field(name, columns[name]), mark)
        if columns[name] == STRING and (why := _why_not_numbers(cells, mark)):
            doubts.append(f"{name} is a STRING, as {why}.")
    rows = _rows(objects, lambda cells: {n: readers[n](cells[n]) for n in readers}, faults)
    return Sample(columns, rows, faults, is_whole, doubts)


def _why_not_numbers(cells: list[str], mark: Mark | None) -> str | None:
    if mark and type_of_cells(cells, "comma") != STRING:
        return "its points may or may not mean thousands"
    texts = list(filter(None, map(str.strip, cells)))
    odd = [text for text in texts if not fits(float, [text.replace(",", ".") if mark else text])]
    return f"{shown(odd[0])} is not a number" if 0 < len(odd) * 2 <= len(texts) else None


def _cells(header: Header, places: dict[str, int], blocks: Chunks) -> Iterator[Found]:
    cutter, line = RecordCutter(header), 1
    for block in chain(blocks, [b""]):
        text = block.decode(errors="surrogateescape").replace("\r\n", "\n")
        while text and line <= header.line:
            text, line = text.partition("\n")[2], line + 1
        records = cutter.cut(text, line, is_last=not block)
        line += text.count("\n")
        yield from (f"line {bad.line}: {bad.message}" for bad in records.unreadable)
        for index in range(len(records.lines)):
            yield {name: records.columns[place][index] for name, place in places.items()}


def _first(records: Iterator[Found], count: int) -> tuple[list[dict[str, Any]], list[str], bool]:
    found = list(islice(records, count))
    objects = [each for each in found if isinstance(each, dict)]
    return objects, [each for each in found if isinstance(each, str)], next(records, None) is None


def _struct(columns: dict[str, SqlType]) -> StructType:
    return StructType(tuple(columns.items()))


def _rows(objects: list[Any], read: Callable[[Any], Any], faults: list[str]) -> list[Any]:
    rows = []
    for each in objects:
        try:
            rows.append(read(each))
        except ValueError as error:
            faults.append(str(error))
    return rows
