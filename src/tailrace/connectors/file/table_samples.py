"""The first records of a CSV text whose columns are not known."""

from collections.abc import Iterator
from itertools import chain

from tailrace.connectors.file.chunks import BLOCK_BYTES, Chunks
from tailrace.connectors.file.sniffing import separators_for, sniff
from tailrace.formats.csv_header import Header
from tailrace.formats.csv_records import RecordCutter
from tailrace.formats.guessing.layouts import guess_layout
from tailrace.formats.guessing.outliers import Found
from tailrace.formats.guessing.samples import Sample, of_cells
from tailrace.model.errors import DataError

MOST_SAMPLE_BYTES = 32 * 2**20


def sample_table(
    head: bytes, blocks: Chunks, suffix: str, count: int | None, *, is_whole: bool
) -> tuple[Sample, Header]:
    """The layout is found in `head`. `blocks` are whole lines, from the start of the text."""
    lines = head.decode(errors="surrogateescape").split("\n")
    lines = lines if is_whole else lines[:-1]
    layout = guess_layout(lines, separators_for(suffix), is_whole=is_whole)
    # This is the header that a run will find.
    header = sniff(head[:BLOCK_BYTES], suffix, layout.names, layout.options, is_all=True)
    if not isinstance(header, Header):
        raise DataError("It holds neither a table nor a JSON record.")
    places = {name: header.names.index(name) for name in layout.names if name in header.names}
    return of_cells(layout, header, _cells(header, places, blocks), count), header


def _cells(header: Header, places: dict[str, int], blocks: Chunks) -> Iterator[Found]:
    cutter, line = RecordCutter(header), 1
    for block in chain(blocks, [b""]):
        text = block.decode(errors="surrogateescape")
        while text and line <= header.line:
            text, line = text.partition("\n")[2], line + 1
        records = cutter.cut(text, line, is_last=not block)
        line += text.count("\n")
        yield from (f"line {bad.line}: {bad.message}" for bad in records.unreadable)
        for index in range(len(records.lines)):
            yield {name: records.columns[place][index] for name, place in places.items()}
