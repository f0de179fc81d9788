"""Delivery of queued alerts, at least once. The queue is in the table, so it survives a restart."""

import logging
from threading import Event, Thread

from msgspec import Struct, json, structs

from tailrace import TailraceError, UsageError
from tailrace.factory.alerts.alert import Alert
from tailrace.factory.alerts.slack import slack_message
from tailrace.factory.contract.times import Clock, system_clock
from tailrace.factory.settings import Settings
from tailrace.factory.stores.interfaces import Item, Table
from tailrace.factory.stores.layout import RAISED, UNSENT_ALERTS
from tailrace.factory.web import HttpError, request
from tailrace.http_client import is_web_url

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_LEASE_MS = 15_000
_FIRST_WAIT_MS, _LONGEST_WAIT_MS = 1_000, 300_000


class Parcel(Struct):
    alert: Alert
    attempts: int = 0
    due_ms: int = 0


def webhook_of(factory_id: str, settings: Settings) -> str | None:
    return settings.alert_webhook_urls.get(factory_id, settings.alert_webhook_url)


class Courier:
    def __init__(self, table: Table, settings: Settings, clock: Clock = system_clock) -> None:
        self._table, self._settings, self._clock = table, settings, clock
        self.fault: str | None = None  # Why alerts wait, while some do.
        self._woken, self._stopped = Event(), Event()
        self._thread = Thread(target=self._keep_delivering, name="alerts", daemon=True)

    def deliver(self, *, drops_unaddressed: bool = False) -> int:
        """Try each alert that is due, oldest first. Return how many still wait."""
        waiting, failing = 0, set[str]()
        for item in list(self._table.query(UNSENT_ALERTS, RAISED)):
            parcel = json.decode(item.body, type=Parcel)
            url = webhook_of(parcel.alert.factory_id, self._settings)
            if drops_unaddressed and not url:  # The log of alerts still has it.
                self._table.remove(item)
            is_due = parcel.due_ms <= self._clock() and not self._stopped.is_set()
            if url and not (is_due and url not in failing and self._send(item, parcel, url)):
                waiting += 1
                if is_due or parcel.attempts < 3:  # After that, the fault may be this alert's own.
                    failing.add(url)
        return waiting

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
                self.fault, waiting = f"Alerts cannot be delivered: {cause}", 1
                log.warning("%s", self.fault)
            if not waiting:
                self.fault = None
            self._woken.wait(_FIRST_WAIT_MS / 1000 if waiting else None)
            self._woken.clear()

    def _send(self, item: Item, parcel: Parcel, url: str) -> bool:
        if not self._postpone(item, parcel, _LEASE_MS):  # Another courier has it.
            return False
        body, headers = (
            json.encode(slack_message(parcel.alert)),
            {"Content-Type": "application/json"},
        )
        try:
            request("POST", url, _TIMEOUT_SECONDS, body, headers)
        except HttpError as error:  # Its text has the URL's path, which is the webhook's secret.
            answer = f"answered {error.status}" if error.status else "did not answer"
            self.fault = f"The webhook of {parcel.alert.factory_id} {answer}."
            log.warning("%s It will be retried.", self.fault)
            wait_ms = min(_FIRST_WAIT_MS << min(parcel.attempts, 20), _LONGEST_WAIT_MS)
            parcel.attempts += 1
            self._postpone(item, parcel, wait_ms)
            return False
        self._table.remove(item)
        return True

    def _postpone(self, item: Item, parcel: Parcel, wait_ms: int) -> bool:
        parcel.due_ms = self._clock() + wait_ms
        is_ours = self._table.swap(structs.replace(item, body=json.encode(parcel)))
        item.revision += 1
        return is_ours
