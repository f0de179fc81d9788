"""`/metrics`, in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from time import process_time

from starlette.requests import Request
from starlette.responses import Response

from tailrace.engine.engine import Engine
from tailrace.model.errors import StorageError
from tailrace.server.figures import REASONS, own_log, skips_of
from tailrace.server.service import Service, service_of

Sample = tuple[Mapping[str, str], float | None]  # None is a value that is not known.

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


async def metrics(request: Request) -> Response:
    service = service_of(request)
    faults = await service.health.faults()
    text = _family(
        "healthy",
        "1 while a part that /healthcheck lists works, and 0 while it is down.",
        (({"part": part}, int(not fault)) for part, fault in faults.items()),
    )
    with suppress(StorageError):  # The engine's figures need the disk; `healthy` shows the fault.
        text += await service.transact(partial(_report, service))
    return Response(text, media_type="text/plain; version=0.0.4")


def _report(service: Service, engine: Engine) -> str:
    return "".join(
        [*_topics(service, engine), *_queries(engine), *_alerts(engine), *_server(service, engine)]
    )


def _family(name: str, summary: str, samples: Iterable[Sample]) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP tailrace_{name} {summary}\n# TYPE tailrace_{name} {kind}\n"]
    for labels, value in samples:
        pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
        shown = "NaN" if value is None else value
        lines.append(f"tailrace_{name}{pairs and f'{{{pairs}}}'} {shown}\n")
    return "".join(lines)


def _topics(service: Service, engine: Engine) -> Iterator[str]:
    nodes, sizes = engine.graph.nodes, engine.backend.usage().logs
    logs = [({"source": name, "topic": nodes[name].source.topic}, name) for name in sizes]
    yield _family(
        "records_total",
        "Records that a stream or table has been given.",
        ((labels, sum(nodes[name].offsets)) for labels, name in logs),
    )
    yield _family(
        "records_per_second",
        "The same, over the last ten seconds.",
        ((labels, service.rates.of(name)) for labels, name in logs),
    )
    yield _family("log_records", "Records that are kept.", ((k, sizes[n][0]) for k, n in logs))
    yield _family("log_bytes", "Their size.", ((labels, sizes[name][1]) for labels, name in logs))
    limited = [(labels, series) for labels, name in logs if (series := nodes[name].known_series)]
    yield _family(
        "series",
        "Series of a stream that has MAX_SERIES.",
        ((labels, len(series.keys)) for labels, series in limited),
    )
    yield _family(
        "series_refused_records_total",
        "Records that MAX_SERIES has refused, also before a restart.",
        ((labels, series.refused) for labels, series in limited),
    )
    tally = engine.log.by_topic
    topics = {labels["topic"] for labels, _ in logs} | {topic for _, topic in tally}
    yield _family(
        "skipped_total",
        "Entries of the processing log since the server started.",
        (({"topic": t, "reason": r}, tally[r, t]) for t in sorted(topics) for r in REASONS),
    )
    yield _family(
        "lost_records_total",
        "Records that Kafka has deleted before they were read, since the server started.",
        (({"topic": t}, n) for (what, t), n in engine.log.tally.items() if what == "lost from"),
    )


def _queries(engine: Engine) -> Iterator[str]:
    queries = engine.all_queries()
    yield _family(
        "query_status",
        "Whether a query is RUNNING, PAUSED or in ERROR.",
        (({"query": running.id, "status": running.status}, 1) for running in queries),
    )
    yield _family(
        "query_lag_records",
        "Records that a query has yet to read.",
        (({"query": running.id}, engine.lag(running)) for running in queries),
    )
    lags: dict[str, int | None] = {}
    for each in engine.transients.by_id.values():
        if each.output:
            so_far, lag = lags.get(each.output, 0), each.reader.lag()
            lags[each.output] = (
                None if so_far is None or lag is None else so_far + lag + each.unflushed
            )
    yield _family(
        "output_lag_records",
        "Records that wait for an output.",
        (({"output": name}, lag) for name, lag in lags.items()),
    )
    yield _family(
        "query_skipped_total",
        "Records that a push query has left out, and expressions of it that failed.",
        (
            ({"query": query_id, "reason": reason}, number)
            for query_id in (running.id for running in queries)
            if (log := own_log(engine, query_id))
            for reason, number in skips_of(log).items()
        ),
    )


def _alerts(engine: Engine) -> Iterator[str]:
    alerts, own = engine.alerts, (name for name, s in engine.catalog.sources.items() if s.alert)
    firing = Counter(dict.fromkeys([*alerts.kinds, *own], 0))
    firing.update(episode.fired.alert for episode in alerts.state.episodes.firing())
    yield _family(
        "alerts_firing",
        "Episodes of an alert that fire.",
        (({"alert": name}, count) for name, count in firing.items()),
    )
    yield _family(
        "notifications_undelivered",
        "Rows of alerts that wait for a target, or that it has refused.",
        (({"target": name}, count) for name, count in alerts.undelivered().items()),
    )


def _server(service: Service, engine: Engine) -> Iterator[str]:
    yield _family(
        "state_entries",
        "Stored keys of a query's state or a table's rows.",
        service.state_sizes.samples(engine),
    )
    yield _family("data_bytes", "Size of the database.", [({}, engine.backend.usage().data_bytes)])
    yield _family("open_queries", "Queries being sent to clients.", [({}, len(service.queries))])
    yield _family("open_uploads", "Inserts being received.", [({}, len(service.uploads))])
    yield _family("cpu_seconds_total", "CPU time of the process.", [({}, process_time())])
