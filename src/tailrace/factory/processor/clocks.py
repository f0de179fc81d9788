"""Finds the nodes whose clocks are wrong.

A reading that is over a minute old is usually from a backlog, and one that is far ahead is refused.
Neither says how things stand now. But a backlog catches up, while a wrong clock keeps its distance.
So a node that goes on sending at one distance from our clock is taken to be sending live readings.
"""

from msgspec import Struct, json, structs

from tailrace.factory.contract.messages import Message
from tailrace.factory.processor.held import SILENT_MS
from tailrace.factory.stores import layout
from tailrace.factory.stores.interfaces import Item, Stores

_STEADY_MS, _STEADY_MESSAGES = 10_000, 4
_JITTER_MS = 5_000  # How far the distance may vary, until it has proved steady,
_STEADY_JITTER_MS = 60_000  # and from then on.
_KEPT_SECONDS = 3600


class Run(Struct, gc=False):
    """A node's latest messages that came at about one distance from our clock."""

    first_source_ms: int
    first_arrival_ms: int
    last_source_ms: int
    last_arrival_ms: int
    count: int = 1

    def is_steady(self) -> bool:
        lasted_ms = self.last_arrival_ms - self.first_arrival_ms
        return self.count >= _STEADY_MESSAGES and lasted_ms >= _STEADY_MS


def next_run(run: Run | None, source_ms: int, now_ms: int) -> Run | None:
    """Return the run that a message goes on with or starts, or None if it changes nothing."""
    if run and now_ms - run.last_arrival_ms <= SILENT_MS:
        if run.first_source_ms <= source_ms <= run.last_source_ms:
            return None  # It is a repeat, or has been overtaken.
        gained_ms = (source_ms - run.first_source_ms) - (now_ms - run.first_arrival_ms)
        jitter_ms = _STEADY_JITTER_MS if run.is_steady() else _JITTER_MS
        if source_ms > run.last_source_ms and abs(gained_ms) <= jitter_ms:
            return Run(run.first_source_ms, run.first_arrival_ms, source_ms, now_ms, run.count + 1)
        if now_ms - run.first_arrival_ms < _JITTER_MS:
            return None  # So a backlog does not cost a write for each message.
    return Run(source_ms, now_ms, source_ms, now_ms)


class Clocks:
    """The runs of one batch of messages, which all arrived at `now_ms`.

    A run that is ahead is kept as an object, because a refused message must leave the table alone.
    """

    def __init__(self, stores: Stores, now_ms: int) -> None:
        self._stores, self._now_ms = stores, now_ms
        self._runs: dict[tuple[str, str, bool], Run | None] = {}
        self._changed: set[tuple[str, str, bool]] = set()

    def checked(self, message: Message) -> Message:
        """Take a reading that is far from our clock. Mark it if its node's clock is wrong."""
        error_ms = message.source_ms - self._now_ms
        key = message.envelope.factory_id, message.envelope.node_id, error_ms > 0
        if key not in self._runs:
            self._runs[key] = self._read(*key)
        if not (run := next_run(self._runs[key], message.source_ms, self._now_ms)):
            return message
        self._runs[key] = run
        self._changed.add(key)
        if not run.is_steady():
            return message
        return structs.replace(message, clock_error_seconds=round(error_ms / 1000))

    def add_changes(self, items: list[Item], objects: dict[str, bytes], wall_ms: int) -> None:
        for factory_id, node_id, is_ahead in self._changed:
            body = json.encode(self._runs[factory_id, node_id, is_ahead])
            if is_ahead:
                objects[layout.clock_key(factory_id, node_id)] = body
            else:
                pk, ttl = layout.factory_pk(factory_id), wall_ms // 1000 + _KEPT_SECONDS
                items.append(Item(pk, layout.CLOCK + node_id, body, ttl, revision=1))

    def _read(self, factory_id: str, node_id: str, is_ahead: bool) -> Run | None:
        if is_ahead:
            body = self._stores.objects.get(layout.clock_key(factory_id, node_id))
        else:
            item = self._stores.table.get(layout.factory_pk(factory_id), layout.CLOCK + node_id)
            body = item.body if item else None
        return json.decode(body, type=Run) if body else None
