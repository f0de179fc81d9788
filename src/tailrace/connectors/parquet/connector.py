"""The connector for `s3://BUCKET/PREFIX/`, and for a path that ends in a slash."""

from collections.abc import Sequence

from tailrace.connectors.options import seconds_of, take_options
from tailrace.connectors.parquet.sink import ParquetSink
from tailrace.connectors.parquet.stores import Bucket, Folder
from tailrace.connectors.protocols import Input, Output, Sink, Source
from tailrace.dataflow.dataflow import Dataflow
from tailrace.model.errors import UsageError


def sources(inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool) -> list[Source]:
    raise UsageError("S3 can only be an output.", fix="Copy the files here, and give a glob.")


def sink(output: Output) -> Sink:
    address, options = take_options(output.location, ["every"])
    store = Bucket(address) if address.lower().startswith("s3://") else Folder(address)
    if output.format not in (None, "parquet"):
        cause = f"{store.name} gets Parquet files, and --format says {output.format}."
        raise UsageError(cause, fix="Give --format parquet, or name a file.")
    every_seconds = seconds_of("every", options["every"]) if options else None
    return ParquetSink(output, store, every_seconds)
