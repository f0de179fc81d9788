"""A Parquet file as batches of rows. Only needed columns are read, some rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from tailrace.connectors.file.input_file import InputFile
from tailrace.formats.frame_reader import FrameReader
from tailrace.formats.input_frames import ArrowFrame, Frame
from tailrace.formats.json_values import to_json
from tailrace.formats.parquet import libraries, needed_paths, sql_type
from tailrace.model.errors import DataError
from tailrace.model.records import Batch, Field

_BATCH_ROWS = 2048
_BUFFER_BYTES = 2**18  # For each column, so that a huge row group is not read whole.


class ParquetFile(InputFile):
    """A row's number takes the place of a line's."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._arrow, self._parquet = libraries()

    @property
    def has_columns(self) -> bool:
        return self._unpacked is None

    def ranges(self, size: int) -> None:
        return None

    def batches(self) -> Iterator[Batch]:
        return self._unpacked_batches() if self._unpacked else self._batches()

    def _unpacked_batches(self) -> Iterator[Batch]:
        """Each row is a payload."""
        assert self._unpacked is not None
        unpacker, numbers = self._unpacked.unpacker(self._fields), count(1)
        fields = [Field(column.name, sql_type(column.type)) for column in self.columns()]
        for frame in self.frames(_BATCH_ROWS, fields):
            for row in frame.dicts():
                unpacker.add(None, to_json(row), next(numbers), None)
            yield unpacker.take()

    def _batches(self) -> Iterator[Batch]:
        reader, first = FrameReader(self._fields), 1
        for frame in self.frames(_BATCH_ROWS):
            yield reader.read(frame, range(first, first + len(frame)))
            first += len(frame)

    def columns(self) -> list[Any]:
        """Return Arrow's fields."""
        with self._file() as file:
            return list(file.schema_arrow)

    def frames(self, most_rows: int, fields: Sequence[Field] | None = None) -> Iterator[Frame]:
        with self._file() as file:
            wanted = self._fields if fields is None else fields
            paths, read = needed_paths(wanted, list(file.schema_arrow)), 0
            for batch in file.iter_batches(most_rows, columns=paths, use_threads=False):
                read += batch.num_rows
                self.done = (self.size or 0) * read // max(file.metadata.num_rows, read)
                yield ArrowFrame(batch)

    @contextmanager
    def _file(self) -> Iterator[Any]:
        # Given a name, pyarrow would take some for addresses.
        with self._explained(), open(self._path, "rb") as file:
            try:
                yield self._parquet.ParquetFile(
                    file,
                    buffer_size=_BUFFER_BYTES,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="ms",
                    page_checksum_verification=True,
                )
            except (self._arrow.ArrowException, ValueError, OverflowError) as error:
                fix = "Check that it is a whole Parquet file."
                raise DataError(f"{str(error).strip().rstrip('.')}.", fix=fix) from None
