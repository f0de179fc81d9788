"""States and risk scores as rows of the streams in `rollup.sql`, and as items of the table."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct, json

from tailrace.factory.contract.latest import BACKLOG_AGE_MS, Latest
from tailrace.factory.contract.states import FactoryState, InfraState, State
from tailrace.factory.contract.times import format_ms, parse_time
from tailrace.factory.stores.interfaces import Item, Table
from tailrace.factory.stores.layout import OBSERVATION, factory_pk


class Bucket(NamedTuple):
    factory_id: str
    start_ms: int


class Observation(Struct, tag_field="stream", gc=False):
    factory_id: str
    time_ms: int
    id: str  # Of the message or the calculation. Each counts once, however often it is given.

    def item(self, pk: str, ttl: int) -> Item:
        return Item(pk, f"{OBSERVATION}{format_ms(self.time_ms)}#{self.id}", json.encode(self), ttl)


class Readings(Observation, tag="factory_states"):
    temperature_celsius: float | None
    humidity_percent: float | None
    pressure_hpa: float | None
    fire_score: float | None
    fall_score: float | None
    bend_score: float | None


class NodeUsage(Struct, gc=False):
    node_id: str | None
    role: str | None
    cpu_usage_percent: float | None
    memory_usage_percent: float | None
    disk_usage_percent: float | None


class Usages(Observation, tag="infra_states"):
    nodes: list[NodeUsage]


class RiskPoint(Observation, tag="risk_points"):
    score: float


class _Tagged(Struct, gc=False):
    stream: str


_TAGS = json.Decoder(_Tagged)
_DECODER = json.Decoder(list[Readings | Usages | RiskPoint])


def observe(factory_id: str, source_ms: int, message_id: str, state: State) -> Observation | None:
    """Return what a message adds to the graph, at its source time. An image adds nothing."""
    if isinstance(state, FactoryState):
        return Readings(factory_id, source_ms, message_id, *state.readings())
    if not isinstance(state, InfraState):
        return None
    nodes = [
        NodeUsage(
            it.node_id or None,
            it.role or None,
            it.cpu_usage_percent,
            it.memory_usage_percent,
            it.disk_usage_percent,
        )
        for it in state.nodes
    ]
    return Usages(factory_id, source_ms, message_id, nodes)


def risk_point(snapshot: Latest, updated_ms: int | None = None) -> RiskPoint | None:
    """Return the calculation that made this snapshot, unless a draining backlog set it off.

    A caller that has `updated_at` in ms passes it, which saves parsing a time.
    """
    risk, cause = snapshot.risk, snapshot.updated_by
    if (
        risk is None
        or risk.calculated_at is None
        or cause == "image_snapshot"
        or snapshot.is_backlog
    ):
        return None
    is_at_update = risk.calculated_at == snapshot.updated_at
    time_ms = updated_ms if updated_ms and is_at_update else parse_time(risk.calculated_at)
    # Snapshots of older releases hold no readings, and do not say `is_backlog`.
    source_timestamp = None if snapshot.held else getattr(snapshot, f"last_{cause}_at", None)
    if source_timestamp and time_ms - parse_time(source_timestamp) > BACKLOG_AGE_MS:
        return None
    # Aegis-Pi's snapshots name no cause, and may repeat a calculation.
    calculation = snapshot.updated_at if cause else risk.calculated_at
    return RiskPoint(snapshot.factory_id, time_ms, calculation, risk.score)


def stored_bodies(table: Table, bucket_ms: int, bucket: Bucket) -> list[bytes]:
    """Return a bucket's observations as JSON, each once, by time and then by id."""
    # A key goes on after its time, so those of the next bucket's first ms are past the bound.
    bounds = format_ms(bucket.start_ms), format_ms(bucket.start_ms + bucket_ms)
    return [item.body for item in table.query(factory_pk(bucket.factory_id), OBSERVATION, *bounds)]


def stored_observations(table: Table, bucket_ms: int, bucket: Bucket) -> Iterable[Observation]:
    return _DECODER.decode(b"[%b]" % b",".join(stored_bodies(table, bucket_ms, bucket)))


def as_stored(observations: Iterable[Observation]) -> list[bytes]:
    """Return these as `stored_bodies` would, without the repeats that the engine would warn of.

    Of two readings at one instant the later to arrive is the last, so the order must be fixed.
    """
    unique: dict[object, Observation] = {}
    for it in sorted(observations, key=attrgetter("time_ms", "id")):
        unique.setdefault((type(it), it.factory_id, it.id), it)
    return list(map(json.encode, unique.values()))


def by_stream(bodies: list[bytes]) -> dict[str, bytes]:
    """Return the JSON Lines of each stream."""
    streams = defaultdict[str, list[bytes]](list)
    for body, tagged in zip(bodies, _TAGS.decode_lines(b"\n".join(bodies)), strict=True):
        streams[tagged.stream].append(body)
    return {name: b"\n".join(own) for name, own in streams.items()}
