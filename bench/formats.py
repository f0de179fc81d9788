"""Messages a second that each format decodes and encodes, on one core, with no broker.

Run it with the `kafka` extra: python bench/formats.py
"""

from time import process_time

from tailrace.formats.messages import MessageCodec
from tailrace.formats.schemas import Schemas
from tailrace.model import types
from tailrace.model.records import Record
from tailrace.model.sources import Column, Format, Source

COUNT = 30_000
COLUMNS = (
    Column("DEVICE", types.STRING, "key"),
    Column("AT", types.BIGINT),
    Column("HALL", types.STRING),
    Column("TEMPERATURE", types.DOUBLE),
    Column("WATTS", types.INTEGER),
    Column("RUNNING", types.BOOLEAN),
)


class OneSchema:
    """A registry is only asked once for each schema, so it has no part in the rates."""

    def register(self, subject, document):
        self.document = document
        return 1

    def by_id(self, schema_id):
        return self.document

    def latest(self, subject):
        return None


def rate(work, items):
    def seconds():
        start = process_time()
        for item in items:
            work(item)
        return process_time() - start

    return round(len(items) / min(seconds() for _ in range(3)), -3)


def main():
    records = [
        Record([f"press-{n % 100}", 1_772_000_000_000 + n, "north", n / 7, n, True], n)
        for n in range(COUNT)
    ]
    print("| Format | Decoded | Encoded |\n|---|---|---|")
    for name in ("AVRO", "PROTOBUF", "PROTOBUF_NOSR", "JSON_SR"):
        formats = {"key_format": Format("KAFKA"), "value_format": Format(name)}
        source = Source(name="S", is_table=False, columns=COLUMNS, topic="s", **formats)
        codec = MessageCodec(source, schemas=Schemas(OneSchema()))
        messages = list(map(codec.encode, records))
        decoded, encoded = rate(codec.decode, messages), rate(codec.encode, records)
        print(f"| {name} | {decoded:,.0f} | {encoded:,.0f} |")


if __name__ == "__main__":
    main()
