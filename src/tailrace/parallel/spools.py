"""What a worker process writes for the first process: its rows, its log, and where it stood."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Protocol

from msgspec import Struct, msgpack
from msgspec.structs import replace

from tailrace.connectors.file.disk import read_at
from tailrace.connectors.file.output_file import OutputFile
from tailrace.connectors.file.sink import FileSink
from tailrace.engine.driver.driver import Driver
from tailrace.model.errors import DataError
from tailrace.model.records import Skip
from tailrace.parallel.parts import Part

Tally = list[tuple[tuple[str, str], int]]

_LENGTH_BYTES = 8


class Mark(Struct):
    """Where a worker stood at a check, or when it stopped."""

    digest: bytes
    spooled: int
    tally: Tally
    lines: list[int]  # For each reader, before its current range.
    successor: tuple[int, int] | None = None  # The worker that takes over, and at which check.
    error: tuple[str, str | None] | None = None


class Entry(Struct, array_like=True):
    """A piece of a spool."""

    output: int = 0
    data: bytes = b""
    skip: Skip | None = None
    warning: str | None = None
    part: Part | None = None


class Mailbox(Protocol):
    """Holds what one process posts, and any other can wait for."""

    def post(self, data: bytes) -> None: ...

    def wait(self) -> bytes:
        """Return the data, which is empty if its process has ended without posting it."""


def mark_in(mailbox: Mailbox) -> Mark | None:
    return msgpack.decode(data, type=Mark) if (data := mailbox.wait()) else None


class Worker(Struct):
    starts: list[int]
    checks: dict[int, Mailbox]
    end: Mailbox
    spool: IO[bytes]

    def write(self, entry: Entry) -> None:
        data = msgpack.encode(entry)
        self.spool.write(len(data).to_bytes(_LENGTH_BYTES) + data)

    def entries(self, start: int, end: int) -> Iterator[tuple[int, Entry]]:
        """Yield the entries between two places in the spool, each after its own place."""
        while start < end:
            data = self._read(start)
            yield start, msgpack.decode(data, type=Entry)
            start += _LENGTH_BYTES + len(data)

    def page_at(self, start: int) -> bytes:
        part = msgpack.decode(self._read(start), type=Entry).part
        assert part is not None
        return part.page

    def _read(self, start: int) -> bytes:
        """Several processes may read a spool, so the file's position is not used."""
        length = int.from_bytes(read_at(self.spool.fileno(), _LENGTH_BYTES, start))
        return read_at(self.spool.fileno(), length, start + _LENGTH_BYTES)


class Outputs:
    """The output files and the log of a run, which only its first process writes."""

    def __init__(self, driver: Driver) -> None:
        self._log, direct = driver.engine.dataflow.log, driver.outputs.direct
        self._files = [(each, sink.file) for each, sink in direct if isinstance(sink, FileSink)]

    def redirect(self, worker: Worker) -> None:
        """In a worker's process, have everything go to its spool."""
        log = self._log

        def spool_skip(skip: Skip) -> None:
            worker.write(Entry(skip=skip))

        log.on_example, log.on_skip = (None, spool_skip) if log.on_skip else (spool_skip, None)
        log.on_warning = lambda warning: worker.write(Entry(warning=warning))
        for place, (collector, output) in enumerate(self._files):
            collector.deliver = _spooler(worker, place, output)

    def pass_on(self, entry: Entry, shifts: Mapping[str, int]) -> None:
        """`shifts` says, for each input file, what to add to the worker's line numbers."""
        if entry.skip is not None:
            name, _, line = entry.skip.position.rpartition(":")
            position = f"{name}:{int(line) + shifts[name]}" if name else ""
            self._log.add(replace(entry.skip, position=position))
        elif entry.warning is not None:
            self._log.warn(entry.warning)
        else:
            self._files[entry.output][1].write(entry.data)

    def end(self, before: Tally, last: Mark) -> None:
        """Add what a worker counted since it had a tally, and raise any error that stopped it."""
        self._log.tally.update(Counter(dict(last.tally)) - Counter(dict(before)))
        if last.error is not None:
            raise DataError(last.error[0], fix=last.error[1])


def _spooler(worker: Worker, place: int, output: OutputFile) -> Callable[[list[object]], None]:
    return lambda rows: worker.write(Entry(place, output.encode(rows)))
