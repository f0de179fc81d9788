"""A pipeline on a clock that tests move, and messages for it. Times are seconds after 10:00."""

import json

from tailrace.factory.contract.times import format_time, parse_time
from tailrace.factory.pipeline import Pipeline
from tailrace.factory.settings import Settings

START_MS = parse_time("2026-06-08T10:00:00Z")
SECTIONS = ("sensor", "ai_detection", "infra", "quality")


def ms(second):
    return START_MS + round(second * 1000)


def at(second):
    return format_time(ms(second))


def message(source_type, second, payload, factory="north", node="pi", delay=0, **envelope):
    return {
        "schema_version": "0.1.0",
        "message_id": f"{factory}:{source_type}:{node}:{at(second)}",
        "factory_id": factory,
        "node_id": node,
        "source_type": source_type,
        "source_timestamp": at(second),
        "published_at": at(second + delay),
        "payload": payload,
        **envelope,
    }


def reading(
    second, celsius=24.0, fire=0.0, pressure=1008.4, sound="none", fall=0, dead=(), **envelope
):
    """The groups in `dead` are as the adapter sends them for an empty window."""
    sensor = {"temperature_celsius_avg": celsius, "humidity_percent_avg": 50}
    ai_result = {"fire_score": fire, "fall_score": fall, "bend_score": 0}
    payload = {
        "sensor": {"sample_count": 3, "pressure_hpa_avg": pressure, **sensor},
        "ai_result": {"sample_count": 3, **ai_result},
    }
    for group in dead:
        payload[group] = dict.fromkeys(payload[group]) | {"sample_count": 0}
    payload["ai_result"]["abnormal_sound"] = sound
    return message("factory_state", second, payload, **envelope)


def empty(second, **envelope):
    return reading(second, dead=["sensor", "ai_result"], **envelope)


def infra(second, ready=True, **envelope):
    nodes = [{"node_id": "a", "ready": ready, "cpu_usage_percent": 10 + second % 7}]
    return message("infra_state", second, {"nodes": nodes}, node="cluster", **envelope)


def steady(start, end, **envelope):
    """Return what a healthy factory sends in [start, end), each message with its time."""
    timed = [(second, infra(second, **envelope)) for second in range(start, end, 20)]
    timed += [(second, reading(second, **envelope)) for second in range(start, end, 3)]
    return sorted(timed, key=lambda it: it[0])


def encoded(*messages):
    return [it if isinstance(it, bytes) else json.dumps(it).encode() for it in messages]


class Clock:
    now_ms = START_MS

    def __call__(self):
        return self.now_ms


class Plant:
    def __init__(self, stores, clock):
        self.stores, self.clock, self.alerts = stores, clock, []
        self.restart()

    def restart(self, **settings):
        self.pipeline = Pipeline(self.stores, Settings(**settings), wall_clock=self.clock)
        self.reader = self.pipeline.reader

    def wait_until(self, second):
        """Tick every 15 s on the way."""
        for now_ms in (
            *range(self.clock() // 15_000 * 15_000 + 15_000, ms(second), 15_000),
            ms(second),
        ):
            self.clock.now_ms = now_ms
            self.alerts += self.pipeline.tick(now_ms).alerts

    def send(self, *messages):
        changes = self.pipeline.ingest(encoded(*messages), self.clock())
        self.alerts += changes.alerts
        return changes

    def play(self, timed, delay=0):
        for second, each in timed:
            self.wait_until(second + delay)
            self.send(each)

    def latest(self, factory="north"):
        return self.reader.latest(factory).attributes()

    def history(self, factory="north"):
        return [item.attributes() for item in self.reader.history(factory)]

    def graph(self, factory="north"):
        return [item.attributes() for item in self.reader.graph(factory)]

    def objects(self, prefix=""):
        return {key: json.loads(body) for key, body in self.stores.objects.scan(prefix)}
