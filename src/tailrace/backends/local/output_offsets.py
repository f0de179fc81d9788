"""The committed offset of each output. While an output is bound, its log keeps what it lacks."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct, convert, field, to_builtins

from tailrace.backends.local.catalog import StoredCatalog
from tailrace.backends.local.offsets import Offset
from tailrace.backends.local.readers import LogReader, LogReaders
from tailrace.dataflow.graph import RunningQuery
from tailrace.dataflow.processing_log import ProcessingLog

_PREFIX = "output "
# The last block from before the scripts ran. It is kept until the outputs have been opened.
_STARTED_AFTER = "started after"


class _Saved(Struct):
    log: int
    block: int
    start_ms: int = 0
    history_through: int = 0
    sink_offset: Any = field(default=None, name="file")


class StoredOutputOffsets:
    def __init__(self, store: StoredCatalog, readers: LogReaders) -> None:
        self._store, self._readers = store, readers
        self._open: dict[str, LogReader] = {}

    def mark_start(self) -> None:
        self._store.metadata.setdefault(_STARTED_AFTER, self._store.last_block)

    def sink_offset(self, name: str) -> Any:
        saved = self._saved(name)
        return saved and saved.sink_offset

    def open_reader(
        self, name: str, running: RunningQuery, start_ms: int | None, log: ProcessingLog
    ) -> LogReader:
        store, saved = self._store, self._saved(name)
        (topic,) = store.logs_read_by(running)
        if saved and saved.log == topic.id:
            if saved.block < topic.cut_through:
                log.warn(f"{name} lacks rows that retention removed while it was not bound.")
        elif start_ms is None:
            saved = _Saved(topic.id, store.metadata.get(_STARTED_AFTER, store.last_block))
        else:
            saved = _Saved(topic.id, 0, start_ms, store.last_block)
        block = max(saved.block, topic.cut_through)
        offset = Offset({topic.id: block}, saved.start_ms, 0, saved.history_through)
        self._open[name] = self._readers.open(running, offset, log)
        self._open[name].fetch_bytes = 2**20  # Each fetch costs the output a commit.
        self.save(name, self.sink_offset(name), advances=True)
        return self._open[name]

    def save(self, name: str, sink_offset: Any, *, advances: bool) -> None:
        reader, saved = self._open[name], self._saved(name)
        if advances or saved is None:
            [(log_id, block)], offset = reader.offset.blocks.items(), reader.offset
            saved = _Saved(log_id, block, offset.start_ms, offset.history_through)
        saved.sink_offset = sink_offset
        self._store.metadata[_PREFIX + name] = to_builtins(saved)
        if not reader.is_closed:
            self._store.offsets[_PREFIX + name] = Offset({saved.log: saved.block})

    def keep_only(self, names: Collection[str]) -> None:
        offsets = self._store.offsets
        for key in [key for key in offsets if key.startswith(_PREFIX)]:
            if key.removeprefix(_PREFIX) not in names:
                del offsets[key]
        self._store.metadata.pop(_STARTED_AFTER, None)

    def _saved(self, name: str) -> _Saved | None:
        saved: _Saved | None = convert(self._store.metadata.get(_PREFIX + name), _Saved | None)
        return saved
