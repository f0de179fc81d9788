"""Delivery of queued alerts, at least once. The queue is in the table, so it survives a restart."""

import logging
from collections import defaultdict
from threading import Event, Thread
from time import monotonic
from typing import Protocol

from msgspec import Struct, json, structs

from tailrace import TailraceError, UsageError
from tailrace.factory.alerts.alert import PAST, Alert
from tailrace.factory.alerts.rows import row_of
from tailrace.factory.alerts.slack import describe
from tailrace.factory.contract.times import Clock, system_clock
from tailrace.factory.settings import Settings
from tailrace.factory.stores.interfaces import Item, Table
from tailrace.factory.stores.layout import RAISED, UNSENT_ALERTS
from tailrace.http_client import is_web_url
from tailrace.notifications import (
    SEVERITIES,
    AlertRow,
    NotDelivered,
    Pace,
    Webhook,
    digest,
    grouped_text,
    retry_seconds,
    slack_text,
)

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_LEASE_MS = 15_000
_LOOK_EVERY_SECONDS = 0.5  # While alerts wait.


class Controls(Protocol):
    def is_muted(self, row: AlertRow) -> bool: ...

    def is_acknowledged(self, row: AlertRow) -> bool: ...


class Parcel(Struct):
    alert: Alert
    attempts: int = 0
    due_ms: int = 0


Waiting = list[tuple[Item, Parcel]]
Rank = tuple[bool, int]  # Whether an alert is live, and its severity. The highest goes first.


def webhook_of(factory_id: str, settings: Settings) -> str | None:
    return settings.alert_webhook_urls.get(factory_id, settings.alert_webhook_url)


class Courier:
    def __init__(self, table: Table, settings: Settings, clock: Clock = system_clock) -> None:
        self._table, self._settings, self._clock = table, settings, clock
        self.fault: str | None = None  # Why alerts wait, while some do.
        self.controls: Controls | None = None
        self._muted = 0  # How many alerts wait for the end of a mute.
        self._paces: dict[tuple[str, Rank], Pace] = defaultdict(Pace)
        self._refusal: str | None = None  # A final one, until a webhook next takes an alert.
        self._woken, self._stopped = Event(), Event()
        self._thread = Thread(target=self._keep_delivering, name="alerts", daemon=True)

    def deliver(self, *, drops_unaddressed: bool = False) -> int:
        """Send what is due, the most severe first. Return how many alerts still wait."""
        by_url: dict[str, Waiting] = defaultdict(list)
        for item, parcel in self._unmuted():
            if url := webhook_of(parcel.alert.factory_id, self._settings):
                by_url[url].append((item, parcel))
            elif drops_unaddressed:  # The log of alerts still has it.
                self._table.remove(item)
        return self._muted + sum(self._deliver_to(*each) for each in by_url.items())

    def start(self) -> None:
        """Deliver from a thread, so that a slow webhook holds up nothing."""
        urls = [self._settings.alert_webhook_url, *self._settings.alert_webhook_urls.values()]
        if not all(map(is_web_url, filter(None, urls))):
            raise UsageError("An alert webhook is not a URL.", fix="Give http[s]://HOST/PATH.")
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join()

    def _keep_delivering(self) -> None:
        while not self._stopped.is_set():
            try:
                waiting = self.deliver()
            except Exception as error:
                cause = error if isinstance(error, TailraceError) else type(error).__name__
                self.fault, waiting = f"Alerts cannot be delivered: {cause}", self._muted + 1
                log.warning("%s", self.fault)
            if waiting <= self._muted:
                self.fault = self._refusal
            self._woken.wait(_LOOK_EVERY_SECONDS if waiting else None)
            self._woken.clear()

    def _unmuted(self) -> Waiting:
        """Return the alerts that may be sent. A muted one waits, unless nobody needs it now.

        That is so for an episode which has begun and ended within the mute, and for the reminder of
        one that is muted or acknowledged.
        """
        items = list(self._table.query(UNSENT_ALERTS, RAISED))
        queued = [(item, json.decode(item.body, type=Parcel)) for item in items]
        unmuted, self._muted = Waiting(), 0
        if (controls := self.controls) is None:
            return queued
        rows = [row_of(parcel.alert) for _, parcel in queued]
        untold = {
            row.episode_id for row, (_, it) in zip(rows, queued, strict=True) if _is_first(it)
        }
        over = untold & {row.episode_id for row in rows if not row.is_firing}
        for (item, parcel), row in zip(queued, rows, strict=True):
            is_muted, alert = controls.is_muted(row), parcel.alert
            is_over = row.episode_id in over or alert.source_timestamp
            if (is_muted and is_over) or (
                alert.since and (is_muted or controls.is_acknowledged(row))
            ):
                self._table.remove(item)
            elif is_muted:
                self._muted += 1
            else:
                unmuted.append((item, parcel))
        return unmuted

    def _deliver_to(self, url: str, waiting: Waiting) -> int:
        """Return how many still wait. After a failure all do, so that they keep their order."""
        if any(parcel.due_ms > self._clock() for _, parcel in waiting):
            return len(waiting)
        left = len(waiting)
        for rank in sorted({_rank(parcel.alert) for _, parcel in waiting}, reverse=True):
            alike = [each for each in waiting if _rank(each[1].alert) == rank]
            # With no thread there is no later turn to wait for, so nothing is held back.
            pace = self._paces[url, rank] if self._thread.is_alive() else None
            while alike and (count := (pace or Pace()).rows_now(len(alike), monotonic())):
                if self._stopped.is_set() or not self._send(alike[:count], url):
                    return left
                if pace:
                    pace.sent(count, monotonic())
                alike, left = alike[count:], left - count
        return left

    def _send(self, group: Waiting, url: str) -> bool:
        """Return False if these are still to be sent."""
        if not all(self._postpone(*each, _LEASE_MS) for each in group):  # Another courier has them.
            return False
        alerts, ids = [parcel.alert for _, parcel in group], [digest(item.sk) for item, _ in group]
        title, names = f"{len(alerts)} alerts", [alert.factory_id for alert in alerts]
        text = grouped_text(title, list(map(describe, alerts)), names)
        own_id = ids[0] if len(ids) == 1 else digest(*ids)
        try:
            Webhook(url, _TIMEOUT_SECONDS).post(
                own_id, {**slack_text(text), "id": own_id, "ids": ids}
            )
            self._refusal = None
        except NotDelivered as failure:
            self.fault = f"The webhook of {alerts[0].factory_id} has failed. {failure}"
            log.warning("%s It will %sbe retried.", self.fault, "not " * failure.is_final)
            self._refusal = self.fault if failure.is_final else None
            for item, parcel in () if failure.is_final else group:
                parcel.attempts += 1
                seconds = max(failure.wait_seconds, retry_seconds(parcel.attempts))
                self._postpone(item, parcel, int(seconds * 1000))
            if not failure.is_final:
                return False
        for item, _ in group:
            self._table.remove(item)
        return True

    def _postpone(self, item: Item, parcel: Parcel, wait_ms: int) -> bool:
        parcel.due_ms = self._clock() + wait_ms
        is_ours = self._table.swap(structs.replace(item, body=json.encode(parcel)))
        item.revision += 1
        return is_ours


def _rank(alert: Alert) -> Rank:
    return alert.scope != PAST, SEVERITIES.index(alert.severity)


def _is_first(parcel: Parcel) -> bool:
    return not (parcel.alert.ended_at or parcel.alert.since)
