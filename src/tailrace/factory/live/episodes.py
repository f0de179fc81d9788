"""Keeps the engine's alert FACTORY in step with the episodes in the factories' LATEST items.

That puts them on the alerts page, and sends them to the targets of `--notify`. A thread does it, so
that the pipeline never waits for the engine. Each start compares the two anew.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import json, structs

from tailrace import Connection
from tailrace.factory.alerts.alert import Alert
from tailrace.factory.alerts.dispatcher import alert_of
from tailrace.factory.alerts.rows import LABELS, NAME, row_of
from tailrace.factory.changes import Changes
from tailrace.factory.contract.latest import Latest
from tailrace.factory.live.hub import Live
from tailrace.factory.live.workers import Worker
from tailrace.notifications import AlertRow
from tailrace.serving import ApplicationAlert

_LOOK_EVERY_SECONDS = 0.1


class SharedEpisodes:
    def __init__(self, db: Connection, live: Live) -> None:
        self.alert, self._live = ApplicationAlert(db, NAME, LABELS), live
        self._waiting: deque[AlertRow] = deque()
        self._is_compared = False

    @contextmanager
    def running(self) -> Iterator[None]:
        self._live.pipeline.courier.controls = self.alert
        self._live.observers.append(self._note)
        with Worker("alert episodes", self._report, self._live.health):
            yield
        self._report()

    def _note(self, changes: Changes) -> None:
        for alert in changes.alerts:
            self._waiting.append(row_of(alert))
            if alert.source_timestamp:  # It was over before it was known.
                self._waiting.append(row_of(_ended(alert, alert.source_timestamp)))
        self._waiting.extend(map(row_of, changes.ended))

    def _report(self) -> float:
        if not self._is_compared:
            self._compare()
        if rows := list(self._waiting.copy()):
            self.alert.report(sorted(rows, key=lambda row: (row.changed_at_ms, row.since_ms)))
            for _ in rows:
                self._waiting.popleft()
        return _LOOK_EVERY_SECONDS

    def _compare(self) -> None:
        reader, rows = self._live.reader, list[AlertRow]()
        for item in filter(None, map(reader.latest, reader.factory_ids())):
            latest = json.decode(item.body, type=Latest)
            for episode in latest.alerts:
                rows.append(row_of(alert := alert_of(latest.factory_id, episode)))
                rows += [row_of(_ended(alert, episode.ended_at))] if episode.ended_at else []
        known, now_ms = {row.episode_id for row in rows}, self._live.clock()
        gone = (row for row in self.alert.firing() if row.episode_id not in known)
        ends = [structs.replace(row, is_firing=False, changed_at_ms=now_ms) for row in gone]
        self.alert.report([*ends, *rows])
        self._is_compared = True


def _ended(alert: Alert, ended_at: str) -> Alert:
    return structs.replace(alert, ended_at=ended_at)
