"""What a data folder stores of a query and of an output. The names of fields are in the format."""

from typing import Any

from msgspec import Struct, field, msgpack

from tailrace.backends.local.starts import Start
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.stored_queries import StoredQuery
from tailrace.model.positions import ReadOffset
from tailrace.operators.state_store import Serde
from tailrace.plan.builders import select_all


class BlockOffset(Struct):
    """How far an output has read. In format 1, a query that was behind had one too."""

    blocks: dict[int, int]  # For each log, the last block that was read.
    start_ms: int = 0
    history_through: int = 0


class QueryEntry(Struct):
    number: int  # Queries take a row in the order that they were started in.
    stored: StoredQuery = field(name="recipe")
    sink: str
    fills_own_source: bool
    paused: bool = False
    error: str | None = None
    offset: ReadOffset | None = None
    start: Start | None = None


class UnplannedQuery(RunningQuery):
    """A stored query that needs a function which is gone. It can be ended, but is never run."""

    def __init__(self, query_id: str, entry: QueryEntry, sink: TopicNode) -> None:
        own = entry.fills_own_source
        super().__init__(query_id, select_all(sink.source), sink, fills_own_source=own)
        self.number, self.offset = entry.number, entry.offset
        self.paused, self.error = entry.paused, entry.error
        self._reads = [each.name for each in entry.stored.sources if each.name != entry.sink]

    @property
    def source_names(self) -> list[str]:
        return self._reads


def typed_serde(type_: Any) -> Serde:
    return Serde(msgpack.encode, lambda key, data: msgpack.decode(data, type=type_))


def owner_of(running: RunningQuery) -> str:
    return f"query {running.id}"
