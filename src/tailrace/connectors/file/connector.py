"""The connector for a path, a glob, or `-` for a standard stream."""

from collections.abc import Sequence

from tailrace.connectors.file.input_file import InputFile
from tailrace.connectors.file.paths import check_apart, input_paths, open_output
from tailrace.connectors.file.sink import FileSink
from tailrace.connectors.file.source import FileSource
from tailrace.connectors.protocols import Input, Output, Sink, Source
from tailrace.dataflow.dataflow import Dataflow

# What only pipes or a data folder need is imported late, so that a plain run starts faster.


def sources(inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool) -> list[Source]:
    """Return one source that merges all files, and one for each pipe."""
    found: list[Source] = []
    files, names = [], []
    for each in inputs:
        for path in input_paths(each.location):
            if InputFile(path, (), ()).live or (is_durable and path == "-"):
                from tailrace.connectors.file.pipe_source import PipeSource

                found.append(PipeSource(Input(each.topic, path), dataflow, rowtime=is_durable))
            else:
                files.append(Input(each.topic, path))
                names.append(each.location)
    if files and is_durable:
        from tailrace.connectors.file.resumed_source import ResumedFileSource

        return [ResumedFileSource(names, files, dataflow), *found]
    return [FileSource(names, files, dataflow), *found] if files else found


def sink(output: Output) -> Sink:
    file = open_output(
        output.location, output.format, output.columns, output.deletion, deletes=output.deletes
    )
    check_apart(output.location, [*output.read, *output.written])
    if output.is_resumed and file.is_file:
        from tailrace.connectors.file.checked_sink import CheckedFileSink

        return CheckedFileSink(file, output.context.warn)
    return FileSink(file, output.key_for(file.name))
