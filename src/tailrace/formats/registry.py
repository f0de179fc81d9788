"""The one table of formats, from which files and topics both choose.

A new format is a writer or a codec, and a line in `FORMATS`. A line names its code as text, so that
a run imports only the formats that it uses.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

from msgspec import Struct
from msgspec.structs import replace

from tailrace.formats.writers import Writer
from tailrace.model.records import Field
from tailrace.model.sources import Column, Format, Source

if TYPE_CHECKING:
    from tailrace.formats.unpacking import Unpacker


class PayloadCodec(Protocol):
    """Reads and writes a key or a value. None is an absent payload. Both raise ValueError."""

    def decode(self, payload: bytes) -> list[Any] | None: ...

    def encode(self, values: Sequence[Any]) -> bytes | None: ...


class Entry(Struct, frozen=True):
    """One format. A field is empty if the format cannot be used in that way."""

    option: str = ""  # Its name after --format.
    suffixes: tuple[str, ...] = ()  # Of the files that have it.
    writer: str = ""  # Writes it to a file.
    name: str = ""  # Its name as a KEY_FORMAT or a VALUE_FORMAT.
    codec: str = ""  # Reads and writes it in a topic.
    unpacker: str = ""  # Reads its payloads from outside, if one may hold several rows.


# A search takes the first line that fits.
FORMATS = (
    Entry("jsonl", (".jsonl", ".ndjson"), "writers.JsonLinesWriter", "JSON", "payloads.json_codec"),
    Entry("", (".json",), "writers.JsonArrayWriter", "JSON"),
    Entry("csv", (".csv",), "csv_writer.CsvWriter", "DELIMITED", "payloads.DelimitedCodec"),
    Entry("csv", (".tsv",), "csv_writer.TsvWriter", "DELIMITED"),
    Entry("parquet", (".parquet",), "parquet.ParquetWriter"),
    Entry("table", (), "table.TableWriter"),
    Entry(name="KAFKA", codec="payloads.KafkaCodec"),
    Entry(name="NONE", codec="payloads.NoneCodec"),
    Entry(name="SIGNALS", codec="payloads.json_codec", unpacker="signals.unpacker.SignalUnpacker"),
    Entry(name="INFLUX", codec="payloads.json_codec", unpacker="influx.unpacker.InfluxUnpacker"),
    Entry(
        name="DEBEZIUM_JSON",
        codec="payloads.json_codec",
        unpacker="debezium.unpacker.DebeziumUnpacker",
    ),
)


def suffixes_of(name: str) -> tuple[str, ...]:
    """Return the suffixes of the files whose records are in a topic format, such as JSON."""
    return tuple(suffix for entry in FORMATS if entry.name == name for suffix in entry.suffixes)


def writer_class(option: str | None, suffix: str) -> type[Writer]:
    """Return the writer for a file. --format wins over its suffix; the default is JSON Lines."""
    allowed = [entry for entry in FORMATS if option in (None, entry.option)]
    chosen = next((entry for entry in allowed if suffix in entry.suffixes), allowed[0])
    return cast("type[Writer]", _load(chosen.writer))


def payload_codec(format_: Format, columns: Sequence[Column], *, is_key: bool) -> PayloadCodec:
    """Return the codec to use with no Schema Registry, where a format with a schema is JSON."""
    name = "JSON" if format_.has_schema else format_.name
    if not columns and (is_key or name != "JSON"):
        name = "NONE"
    make = _load(next(entry.codec for entry in FORMATS if entry.name == name))
    # A key of one column is never wrapped in an object.
    return cast(
        "PayloadCodec", make(replace(format_, wrapped=False) if is_key else format_, columns)
    )


def unpacker_for(fields: Sequence[Field], source: Source) -> "Unpacker":
    """Return the reader of a source whose format `is_unpacked`."""
    entry = next(entry for entry in FORMATS if entry.name == source.value_format.name)
    return cast("Unpacker", _load(entry.unpacker)(fields, source))


def _load(place: str) -> Any:
    module, name = place.rsplit(".", 1)
    return getattr(import_module(f"tailrace.formats.{module}"), name)
