"""The command topic, which gives every server the same catalog.

A command holds what a statement has changed, so a server that reads it has nothing left to decide.
It also says how many commands its author had seen. It counts only if there are exactly that many
before it: of two statements that race, one wins, and the other is carried out again.
"""

from typing import Any, TypeVar

from msgspec import MsgspecError, Struct, field, msgpack

from tailrace.backends.kafka.command_topic import CommandTopic
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.limits import NOW
from tailrace.connectors.kafka.reader import Reader
from tailrace.connectors.kafka.writer import Writer
from tailrace.engine.stored_queries import StoredQuery
from tailrace.model.errors import DataError
from tailrace.model.sources import Source
from tailrace.model.types import SqlType

Value = TypeVar("Value")


class QueryEntry(Struct, frozen=True):
    """A persistent query, as the command topic holds it. Field names are stored names."""

    name: str  # Of its consumer group. The names of its topics and folders start with it.
    stored: StoredQuery = field(name="recipe")
    sink: Source
    fills_own_source: bool
    starts: dict[str, list[int]]  # The first offset of each partition, by source name.
    child_grace_ms: int = 0  # For a rollup: how long the windows that it reads can still change.
    merges: bool = False  # It ends with a merge stage: see merges.py.
    paused: bool = False
    resumes: int = 0  # Counts RESUMEs. A server on which it failed restarts it when this changes.
    topic_ids: dict[str, str] = {}  # Of the topics that `starts` is about. Format 1 has none.
    # The stage and the partition of each task for a partition that was added later, in that order.
    added_tasks: list[tuple[int, int]] = []
    rebuilds: bool = False  # It has replaced a query with other aggregates: see rebuilds.py.
    is_refiltered: bool = False  # A replacement has changed its WHERE or HAVING.
    children_by_key: bool = False  # It is a rollup with a time for each key: see rollups.py.


class Command(Struct):
    """One change to the catalog. In its maps, None deletes a name. Field names are stored names."""

    after: int  # How many commands its author had seen.
    token: str  # Random, so that its author can find out whether it counted.
    next_query_number: int
    sources: dict[str, Source | None]
    types: dict[str, SqlType | None]
    queries: dict[str, QueryEntry | None]
    # What start-up scripts have done.
    script_history: list[tuple[tuple[str, str], Any]] = field(default_factory=list, name="notes")


class Commands:
    """Reads and appends to the command topic, and holds the catalog that results from it."""

    def __init__(self, broker: Broker, writer: Writer, topic: CommandTopic) -> None:
        self.count = self.next_query_number = 0
        self.sources: dict[str, Source] = {}
        self.types: dict[str, SqlType] = {}
        self.queries: dict[str, QueryEntry] = {}
        self.script_history: dict[Any, Any] = {}
        self._tokens: set[str] = set()
        self._broker, self._writer, self._place = broker, writer, (topic.name, 0)
        self._topic, self._first_needed = topic, 0  # The offset of the first command that counts.
        self._reader = Reader(broker)
        self._reader.add({self._place: (first := topic.first_offset())})
        self.catch_up()
        if first and not self.count:
            self._reader.close()
            raise topic.loss()

    def poll(self) -> None:
        for _, messages in self._reader.poll():
            self._take(messages)

    def catch_up(self) -> None:
        for _, messages in self._reader.until(self._broker.ends([self._place])):
            self._take(messages)

    def append(self, command: Command) -> bool:
        """Write a command. Return False if it does not count, as another server was first."""
        self._topic.check()
        self._writer.send(self._place[0], [(None, msgpack.encode(command), 0, NOW)])
        self._writer.flush()
        self.catch_up()
        return command.token in self._tokens

    def fault(self) -> str | None:
        return self._topic.fault(self._first_needed)

    def close(self) -> None:
        self._reader.close()

    def _take(self, messages: list[Any]) -> None:
        for message in messages:
            try:
                command = msgpack.decode(message.value() or b"", type=Command)
            except MsgspecError as error:
                cause = f"Offset {message.offset()} of {self._place[0]} is no command: {error}."
                fix = "Upgrade tailrace, or choose another --service-id."
                raise DataError(cause, fix=fix) from None
            if command.after == self.count:
                self._first_needed = self._first_needed if self.count else message.offset()
                self.count, self.next_query_number = self.count + 1, command.next_query_number
                self._tokens.add(command.token)
                self.script_history.update(command.script_history)
                _update(self.sources, command.sources)
                _update(self.types, command.types)
                _update(self.queries, command.queries)


def changes(old: dict[str, Value], new: dict[str, Value]) -> dict[str, Value | None]:
    return {name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)}


def _update(values: dict[str, Value], changed: dict[str, Value | None]) -> None:
    for name, value in changed.items():
        if value is None:
            del values[name]
        else:
            values[name] = value
