"""The messages and the graph as streams of the engine, which has a database of its own.

1. Rows are queued in the stores, in the commit that makes them. A repeated message makes none.
2. A thread appends them to the streams, so that users' SQL never holds up the pipeline. The engine
   commits them along with their number in the queue.
3. It removes them from the queue, with whatever commit comes next. If a crash comes first, that
   number tells which to leave out.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from itertools import accumulate, chain, count, islice
from operator import attrgetter
from typing import Any

from msgspec import Raw, json, structs

from tailrace import Connection, StorageError, UsageError
from tailrace.factory.changes import Changes
from tailrace.factory.contract.extras import extra_fields
from tailrace.factory.contract.messages import Message
from tailrace.factory.contract.readings import AI_SCORES, SENSOR_READINGS
from tailrace.factory.contract.states import FactoryState
from tailrace.factory.live.workers import Worker
from tailrace.factory.stores.interfaces import Stores
from tailrace.serving import Appender

Row = dict[str, Any]

_READINGS = SENSOR_READINGS + AI_SCORES
_SUMMARY = """STRUCT<count BIGINT, min DOUBLE, min_at VARCHAR, max DOUBLE, max_at VARCHAR,
  mean DOUBLE, first DOUBLE, last DOUBLE>"""
_ROWS_PER_ITEM, _ITEMS_PER_TURN, _BYTES_PER_TURN = 100, 256, 2**21
_REST_SECONDS = 0.25
_QUEUED = json.Decoder(dict[str, list[tuple[str, Raw]]])


class Streams:
    def __init__(self, db: Connection, local: Stores) -> None:
        """`local` is the data folder's own stores."""
        assert local.queue is not None
        self._db, self._queue, self._appender = db, local.queue, Appender(db, "factory")
        self._numbers = count(max(self._appender.last_number(), self._queue.last_number()) + 1)
        self._create()
        self.is_awaited = self._appender.is_awaited
        self._relayed = -1  # The engine is known to have the items up to this number.

    def record(self, changes: Changes) -> None:
        # They come factory by factory. In that order, one's rows would make the next one's late.
        messages = sorted(changes.first_seen, key=attrgetter("source_ms"))
        rows: Iterator[tuple[str, Row | Raw]] = chain(
            ((it.source_type, _message_row(it)) for it in messages),
            (("factory_fields", row) for it in messages for row in _field_rows(it)),
            (("factory_graph", Raw(it.body)) for it in changes.graph),
        )
        parts = iter(lambda: list(islice(rows, _ROWS_PER_ITEM)), [])
        if bodies := {next(self._numbers): json.encode({"rows": part}) for part in parts}:
            self._queue.add(bodies)

    @contextmanager
    def running(self) -> Iterator[None]:
        with Worker("stream feed", self.relay, self._db.health):
            yield
        with suppress(StorageError):  # The rows stay queued for the next start.
            self.relay()

    def relay(self) -> float:
        """Move some rows from the queue to the engine, and return how long to rest."""
        queued = self._queue.read(self._relayed, _ITEMS_PER_TURN)
        if not queued:
            return _REST_SECONDS
        sizes = accumulate(map(len, queued.values()), initial=0)
        numbers = [
            number for number, size in zip(queued, sizes, strict=False) if size < _BYTES_PER_TURN
        ]
        last_number = self._appender.last_number()
        if new := [queued[number] for number in numbers if number > last_number]:
            self._append(new, numbers[-1])
        self._queue.discard(numbers[-1])
        self._relayed = numbers[-1]
        return _REST_SECONDS if len(numbers) == len(queued) < _ITEMS_PER_TURN else 0

    def _append(self, bodies: list[bytes], number: int) -> None:
        streams = defaultdict[str, list[Raw]](list)
        for body in bodies:
            for name, row in _QUEUED.decode(body)["rows"]:
                streams[name].append(row)
        lines = {name: b"\n".join(rows) for name, rows in streams.items()}
        try:
            self._appender.append(lines, number)
        except UsageError:  # A user has dropped a stream.
            self._create()
            self._appender.append(lines, number)

    def _create(self) -> None:
        script = files(__package__).joinpath("streams.sql").read_text()
        self._db.execute(script.replace("${summary}", _SUMMARY))


def _message_row(message: Message) -> Row:
    row, envelope = structs.asdict(state := message.state), message.envelope
    if isinstance(state, FactoryState):
        if None in (readings := state.readings()):  # The state has placeholders for these.
            row.update(zip(_READINGS, readings, strict=True))
        del row["missing_readings"]
    row["factory_id"], row["node_id"] = envelope.factory_id, envelope.node_id
    row["message_id"], row["published_at"] = envelope.message_id, envelope.published_at
    row["environment_type"] = envelope.environment_type
    row["input_module_type"] = envelope.input_module_type
    row["source_timestamp"] = message.source_timestamp
    return row


def _field_rows(message: Message) -> list[Row]:
    if not isinstance(message.state, FactoryState) or not (extras := extra_fields(message.body)):
        return []
    origin = {name: getattr(message.envelope, name) for name in ("factory_id", "node_id")}
    origin["source_timestamp"] = message.source_timestamp
    return [
        origin | {"field": field, "value": value, "text": text} for field, value, text in extras
    ]
