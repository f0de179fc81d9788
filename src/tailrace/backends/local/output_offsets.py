"""The committed offset of each output. While an output is bound, its log keeps what it lacks.

An output only copies one log, so it takes the segments in the order in which they were written.
That way it also gets the rows that a new query works out from records which came long ago.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from msgspec import Struct, convert, field, to_builtins
from msgspec.structs import replace

from tailrace.backends.local.catalog import OUTPUT_PREFIX, StoredCatalog
from tailrace.backends.local.catalog_entries import BlockOffset
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.replay import Fetched, own_dataflow, replay
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import SUBSCRIPTION_PREFIX, Chunk
from tailrace.model.positions import ReadOffset
from tailrace.state.logs import LoggedSegment

# The last block from before the scripts ran. It is kept until the outputs have been opened.
_STARTED_AFTER = "started after"
_BYTES_PER_FETCH = 2**20  # Each fetch costs the output a commit.


class _Saved(Struct):
    log: int
    block: int
    start_ms: int = 0  # Up to the block `history_through`, earlier records are passed over.
    history_through: int = 0
    sink_offset: Any = field(default=None, name="file")


class OutputReader:
    def __init__(
        self, store: StoredCatalog, running: RunningQuery, at: _Saved, dataflow: Dataflow
    ) -> None:
        self.dataflow, self.at, self.is_closed = dataflow, at, False
        self._logs, self._running = store.logs, running

    def fetch(self) -> Sequence[Chunk]:
        chunks, size = [], 0
        for block in self._logs.segments(self.at.log, self.at.block):
            chunks.append(Chunk(partial(self._process, block)))
            if (size := size + block.raw_size) >= _BYTES_PER_FETCH:
                break
        return chunks

    def is_current(self) -> bool:
        return self._logs.last_id(self.at.log) <= self.at.block

    def lag(self) -> int:
        return self._logs.count_after_id(self.at.log, self.at.block)

    def close(self) -> None:
        self.is_closed = True

    def _process(self, block: LoggedSegment) -> None:
        offset = ReadOffset({}, self.at.history_through, self.at.start_ms)
        replay(
            self.dataflow, [Fetched(self._running, offset, self._running.source_names[0], [block])]
        )
        self.at.block = block.id


class StoredOutputOffsets:
    def __init__(self, store: StoredCatalog, dataflow: Dataflow) -> None:
        self._store, self._dataflow = store, dataflow
        self._open: dict[str, OutputReader] = {}

    def mark_start(self) -> None:
        self._store.metadata.setdefault(_STARTED_AFTER, self._store.last_block)

    def sink_offset(self, name: str) -> Any:
        saved = self._saved(name)
        return saved and saved.sink_offset

    def names(self) -> list[str]:
        keys = (key for key in self._store.metadata if isinstance(key, str))
        return [key.removeprefix(OUTPUT_PREFIX) for key in keys if key.startswith(OUTPUT_PREFIX)]

    def rename(self, old: str, new: str) -> None:
        for stored in self._store.metadata, self._store.output_blocks:
            if OUTPUT_PREFIX + old in stored:
                stored[OUTPUT_PREFIX + new] = stored.pop(OUTPUT_PREFIX + old)

    def open_reader(
        self, name: str, running: RunningQuery, start_ms: int | None, log: ProcessingLog
    ) -> OutputReader:
        store, saved = self._store, self._saved(name)
        (topic,) = store.topics_read_by(running).values()
        if saved and saved.log == topic.id:
            if saved.block < topic.cut_through:
                log.warn(f"{name} lacks rows that retention removed while it was not bound.")
        elif start_ms is None:
            saved = _Saved(topic.id, store.metadata.get(_STARTED_AFTER, store.last_block))
        else:
            saved = _Saved(topic.id, 0, start_ms, store.last_block)
        saved.block, dataflow = max(saved.block, topic.cut_through), self._dataflow
        self._open[name] = OutputReader(store, running, saved, own_dataflow(dataflow, running, log))
        self.save(name, self.sink_offset(name), advances=True)
        return self._open[name]

    def save(self, name: str, sink_offset: Any, *, advances: bool) -> None:
        reader = self._open[name]
        saved = replace(
            reader.at if advances else self._saved(name) or reader.at, sink_offset=sink_offset
        )
        self._store.metadata[OUTPUT_PREFIX + name] = to_builtins(saved)
        if not reader.is_closed:
            self._store.output_blocks[OUTPUT_PREFIX + name] = BlockOffset({saved.log: saved.block})

    def keep_only(self, names: Collection[str]) -> None:
        blocks = self._store.output_blocks
        names = {*names, *(each for each in self.names() if each.startswith(SUBSCRIPTION_PREFIX))}
        for key in [key for key in blocks if key.removeprefix(OUTPUT_PREFIX) not in names]:
            started_after = self._store.metadata.get(_STARTED_AFTER, self._store.last_block)
            waiting = (self._store.logs.segments(*each) for each in blocks.pop(key).blocks.items())
            firsts = (next(iter(each), None) for each in waiting)
            if any(block and block.id <= started_after for block in firsts):
                self._dataflow.log.warn(
                    f"Rows wait for {key.removeprefix(OUTPUT_PREFIX)}, which this run does not "
                    "write to. Name it again before retention removes them."
                )
        self._store.metadata.pop(_STARTED_AFTER, None)

    def is_held(self, name: str) -> bool:
        return OUTPUT_PREFIX + name in self._store.output_blocks

    def forget(self, name: str) -> None:
        for stored in self._store.metadata, self._store.output_blocks:
            stored.pop(OUTPUT_PREFIX + name, None)
        self._open.pop(name, None)

    def _saved(self, name: str) -> _Saved | None:
        saved: _Saved | None = convert(
            self._store.metadata.get(OUTPUT_PREFIX + name), _Saved | None
        )
        return saved
