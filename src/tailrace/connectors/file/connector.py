"""The connector for a path, a glob, or `-` for a standard stream."""

import os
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
    followed = [each for each in inputs if each.is_followed and not _is_pipe(each.location)]
    if followed:
        from tailrace.connectors.file.followed_source import FollowedFiles

        found.append(FollowedFiles(followed, dataflow))
    for each in (it for it in inputs if it not in followed):
        for path in input_paths(each.location):
            if InputFile(path, (), ()).live or (path == "-" and (is_durable or each.is_followed)):
                from tailrace.connectors.file.pipe_source import PipeSource

                found.append(PipeSource(Input(each.topic, path), dataflow, rowtime=is_durable))
            else:
                files.append(Input(each.topic, path))
                names.append(each.location)
    if files and is_durable:
        from tailrace.connectors.file.resumed_source import ResumedFileSource

        return [ResumedFileSource(names, files, dataflow), *found]
    return [FileSource(names, files, dataflow), *found] if files else found


def _is_pipe(location: str) -> bool:
    path = os.path.expanduser(location)
    return path == "-" or (
        os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    )


def sink(output: Output) -> Sink:
    file = open_output(
        output.location, output.format, output.columns, output.deletion, deletes=output.deletes
    )
    check_apart(output.location, [*output.read, *output.written])
    if output.is_resumed and file.is_file:
        from tailrace.connectors.file.checked_sink import CheckedFileSink

        return CheckedFileSink(file, output.context.warn)
    return FileSink(file, output.key_for(file.name))
