"""States and risk scores as rows of the streams in `rollup.sql`, and as items of the table."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, json

from tailrace.factory.contract.latest import Latest
from tailrace.factory.contract.states import FactoryState, InfraState, State
from tailrace.factory.contract.times import format_ms, parse_time
from tailrace.factory.stores.interfaces import Item, Table
from tailrace.factory.stores.layout import OBSERVATION, factory_pk

_BACKLOG_AGE_MS = 60_000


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


def risk_point(snapshot: Latest) -> RiskPoint | None:
    """Return the calculation that made this snapshot, unless a draining backlog set it off."""
    risk, cause = snapshot.risk, snapshot.updated_by
    if risk is None or risk.calculated_at is None or cause == "image_snapshot":
        return None
    time_ms = parse_time(risk.calculated_at)
    source_timestamp = getattr(snapshot, f"last_{cause}_at", None)
    if source_timestamp and time_ms - parse_time(source_timestamp) > _BACKLOG_AGE_MS:
        return None
    # Aegis-Pi's snapshots name no cause, and may repeat a calculation.
    calculation = snapshot.updated_at if cause else risk.calculated_at
    return RiskPoint(snapshot.factory_id, time_ms, calculation, risk.score)


def stored_observations(table: Table, bucket_ms: int, bucket: Bucket) -> Iterable[Observation]:
    # A key goes on after its time, so those of the next bucket's first ms are past the bound.
    bounds = format_ms(bucket.start_ms), format_ms(bucket.start_ms + bucket_ms)
    items = table.query(factory_pk(bucket.factory_id), OBSERVATION, *bounds)
    return _DECODER.decode(b"[%b]" % b",".join([item.body for item in items]))
