"""Keeps the text of skipped records from callers who are not admins.

That text can hold fields which no stream declares. It is in the processing log, in what queries
derive from that, and in the causes of failures, which often quote the record at fault.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from tailrace.engine.alerts.episodes import Episode
from tailrace.engine.engine import Engine
from tailrace.engine.prints import is_raw
from tailrace.engine.skipped_text import source_of_skipped_text, topics_with_skipped_text
from tailrace.formats.frames import Row
from tailrace.plan.steps import Query, scans
from tailrace.server.replies import Refusal
from tailrace.server.roles import ADMIN_ONLY, Role

_ALERTS_WITH_CAUSES = {"INPUT_DOWN", "OUTPUT_FAILING", "QUERY_FAILING"}


def check_query_of(role: Role, engine: Engine, query: Query) -> None:
    if role is not Role.ADMIN:
        check_query(engine, query)


def check_query(engine: Engine, query: Query) -> None:
    """Refuse a query that reads the text, even if only to filter by it."""
    if is_raw(scans(query.root)[0].source):
        raise Refusal(403, "Only an admin may PRINT a topic that has no stream or table.")
    if source := source_of_skipped_text(query, topics_with_skipped_text(engine.backend)):
        cause = f"Only an admin may read the text of skipped records, which {source.name} holds."
        fix = "Others may read REASON, TOPIC and POSITION of KSQL_PROCESSING_LOG."
        raise Refusal(403, cause, fix)


def censor_queries(entity: object) -> None:
    """Take the causes out of the queries and sources that SHOW, DESCRIBE or EXPLAIN describes."""
    if isinstance(entity, dict) and entity.keys() >= {"queryString", "error"}:
        entity["error"] = entity["error"] and ADMIN_ONLY
        for error in entity.get("queryErrors", ()):
            error["errorMessage"] = ADMIN_ONLY
    if isinstance(entity, dict) and "skipped" in entity:
        entity.pop("examples", None)
    if isinstance(entity, dict | list):
        for part in entity.values() if isinstance(entity, dict) else entity:
            censor_queries(part)


class AlertCensor:
    """Takes the text out of alerts: the built-in ones that give a cause, and those that read it."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._topics = engine, topics_with_skipped_text(engine.backend)

    def episode(self, episode: Episode) -> Episode:
        fired = episode.fired
        if self._reads_text(fired.alert):
            return replace(episode, fired=replace(fired, message=ADMIN_ONLY, labels={}))
        if fired.alert in _ALERTS_WITH_CAUSES:
            return replace(episode, fired=replace(fired, message=ADMIN_ONLY))
        return episode

    def censor_rows(self, rows: Iterable[Row]) -> None:
        """Change the rows of SHOW ALERTS."""
        for row in rows:
            hidden = ["DELIVERY_ERROR"]  # A target's refusal may quote what it was sent.
            if self._reads_text(row["NAME"]):
                hidden += ["MESSAGE", "KEY", "EPISODE"]
            elif row["NAME"] in _ALERTS_WITH_CAUSES:
                hidden.append("MESSAGE")
            row.update((name, ADMIN_ONLY) for name in hidden if row[name] is not None)

    def _reads_text(self, alert: str) -> bool:
        if source := self._engine.catalog.sources.get(alert):
            return source.topic in self._topics
        # The episodes of a dropped alert stay. It may have been on any topic that has no source.
        is_dropped = alert not in self._engine.alerts.kinds
        return is_dropped and not all(map(self._engine.graph.on_topic, self._topics))
