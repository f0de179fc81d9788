"""PRINT, as a push query of the first source on its topic.

On Kafka a topic may have no source. Its keys and values are then shown as they are, as bytes.
"""

from msgspec.structs import replace

from tailrace.engine.backend import Backend
from tailrace.model.errors import AnalysisError, suggest
from tailrace.model.sources import Column, Format, Source
from tailrace.model.types import BYTES
from tailrace.plan.builders import select_all
from tailrace.plan.steps import Output, Query, scans
from tailrace.sql.expressions import Name
from tailrace.sql.statements import Print

_RAW_COLUMNS = Column("KEY", BYTES, "key"), Column("VALUE", BYTES)
_RAW_FORMAT = Format("KAFKA", wrapped=False)


def print_query(backend: Backend, statement: Print) -> Query:
    """Return the query that shows a topic's records."""
    query = select_all(_source_on(backend, statement.topic))
    outputs = (Output("ROWTIME", scans(query.root)[0].time), *query.outputs)
    limit, interval = statement.limit, statement.interval
    return replace(query, outputs=outputs, span=statement.span, limit=limit, interval=interval)


def is_raw(source: Source) -> bool:
    """Say whether a source is not in the catalog, but stands for a topic that has none."""
    return source.columns is _RAW_COLUMNS


def _source_on(backend: Backend, topic: Name) -> Source:
    """A topic in another letter case is taken only if none has exactly this name."""
    sources = {each.topic: each for each in reversed(backend.catalog.sources.values())}
    if topic.text not in sources and backend.cluster:
        for name, replicas in backend.cluster.replicas().items():
            sources.setdefault(name, _raw_source(name, len(replicas)))
    alike = (each for name, each in sources.items() if name.upper() == topic.text.upper())
    if (source := sources.get(topic.text) or next(alike, None)) is None:
        fix = suggest(topic.text, sorted(name for name in sources if name[:1] != "_"), "topics")
        raise AnalysisError(f"There is no topic {topic.text}.", span=topic.span, fix=fix)
    return source


def _raw_source(topic: str, partitions: int) -> Source:
    return Source(
        name=f"topic {topic}",
        is_table=False,
        columns=_RAW_COLUMNS,
        topic=topic,
        key_format=_RAW_FORMAT,
        value_format=_RAW_FORMAT,
        partitions=partitions,
    )
