"""Cooldowns. An alert that passes its own is logged, and queued for the courier.

Time is that of the snapshots, so one that is repeated or older than the last alert raises nothing.
"""

from collections.abc import Iterable

from msgspec import json

from tailrace.factory.alerts.courier import Parcel, webhook_of
from tailrace.factory.alerts.rules import Alert, alerts_of, past_alerts
from tailrace.factory.contract.latest import Latest
from tailrace.factory.contract.messages import Message
from tailrace.factory.contract.times import Clock, format_ms, parse_time, system_clock
from tailrace.factory.settings import Settings
from tailrace.factory.stores import layout
from tailrace.factory.stores.interfaces import Item, Table

_KEPT_SECONDS = 7 * 86_400


class Dispatcher:
    def __init__(
        self,
        table: Table,
        settings: Settings,
        wall_clock: Clock = system_clock,
        *,
        queues_all: bool = False,
    ) -> None:
        """`queues_all` is for where only the courier knows which factories have a webhook."""
        self._queues_all = queues_all
        self._table, self._settings, self._wall_clock = table, settings, wall_clock

    def on_snapshots(self, snapshots: Iterable[Latest]) -> list[Alert]:
        """Return the alerts that were raised."""
        rules = self._settings.risk_of
        due = (alert for it in snapshots for alert in alerts_of(it, rules(it.factory_id)))
        return list(filter(self._raise, due))

    def on_older(self, messages: Iterable[Message], now_ms: int) -> list[Alert]:
        rules, now = self._settings.risk_of, format_ms(now_ms)
        due = (a for it in messages for a in past_alerts(it, now, rules(it.envelope.factory_id)))
        return [alert for alert in due if not self._was_told(alert) and self._raise(alert)]

    def _raise(self, alert: Alert) -> bool:
        pk, sk = layout.cooldown_pk(alert.factory_id), _cooldown_sk(alert, alert.scope)
        ttl, body = self._wall_clock() // 1000 + _KEPT_SECONDS, json.encode(alert)
        while True:
            stored = self._table.get(pk, sk)
            if stored and (last_at := json.decode(stored.body).get("raised_at")):
                since_ms = parse_time(alert.raised_at) - parse_time(last_at)
                if since_ms == 0 and not self._table.get(layout.ALERT_LOG, _log_sk(alert)):
                    break  # An earlier attempt took the turn, and then failed.
                if since_ms < max(self._cooldown_ms(alert), 1):
                    return False
            if self._table.swap(Item(pk, sk, body, ttl, stored.revision if stored else 0)):
                break
        sk = _log_sk(alert)
        # Before the log, which marks it done.
        if self._queues_all or webhook_of(alert.factory_id, self._settings):
            self._table.swap(Item(layout.UNSENT_ALERTS, sk, json.encode(Parcel(alert)), ttl))
        for owner in alert.factory_id, None:
            self._table.put([Item(layout.alert_log_pk(owner), sk, body, ttl, revision=1)])
        return True

    def _was_told(self, past: Alert) -> bool:
        """A message that is delivered again is old by then, but its danger is no news."""
        assert past.source_timestamp is not None
        then_ms, pk = parse_time(past.source_timestamp), layout.cooldown_pk(past.factory_id)
        live, late = (
            self._table.get(pk, _cooldown_sk(past, it)) for it in ("state_snapshot", "past")
        )
        if late and json.decode(late.body).get("source_timestamp") == past.source_timestamp:
            return True
        live_at = live and json.decode(live.body).get("raised_at")
        return bool(live_at and abs(parse_time(live_at) - then_ms) < self._cooldown_ms(past))

    def _cooldown_ms(self, alert: Alert) -> float:
        settings, is_danger = self._settings, alert.severity == "danger"
        seconds = (
            settings.danger_cooldown_seconds if is_danger else settings.warning_cooldown_seconds
        )
        return seconds * 1000


def _cooldown_sk(alert: Alert, scope: str) -> str:
    return f"{alert.severity}#{alert.reason}#{scope}"


def _log_sk(alert: Alert) -> str:
    return f"{layout.RAISED}{alert.raised_at}#{alert.factory_id}#{_cooldown_sk(alert, alert.scope)}"
