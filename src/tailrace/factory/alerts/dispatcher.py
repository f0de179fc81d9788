"""Telling of episodes: each is logged once, and is queued for the courier as its cooldown allows.

The processor decides what the episodes are. Time is that of the snapshots, so these may come
repeated, out of order or with gaps.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import attrgetter

from msgspec import Struct, json, structs

from tailrace.factory.alerts.alert import LIVE, PAST, Alert
from tailrace.factory.alerts.courier import Parcel, webhook_of
from tailrace.factory.alerts.ledger import Ledger, Span, decode_ledger
from tailrace.factory.contract.latest import REFRESH, Episode, Latest
from tailrace.factory.contract.times import Clock, format_ms, format_time, parse_time, system_clock
from tailrace.factory.processor.episodes import SAME_EPISODE_MS, LateDanger
from tailrace.factory.processor.reasons import PIPELINE
from tailrace.factory.settings import Settings
from tailrace.factory.stores import layout
from tailrace.factory.stores.interfaces import Item, Table

_KEPT_SECONDS = 7 * 86_400


class Told(Struct):
    logged: list[Alert] = []
    ended: list[Alert] = []
    has_queued: bool = False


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

    def on_snapshots(self, snapshots: Iterable[Latest], *, may_have_gaps: bool = False) -> Told:
        """Unless snapshots `may_have_gaps`, only refreshes look again at what has ended before."""
        told = Told()
        for snapshot in snapshots:
            if not snapshot.alerts:
                continue
            wants_all = may_have_gaps or snapshot.updated_by == REFRESH
            by_key: dict[str, list[tuple[Episode, Alert]]] = {}
            for episode in snapshot.alerts:
                if wants_all or episode.ended_at in (None, snapshot.updated_at):
                    alert = alert_of(snapshot.factory_id, episode)
                    by_key.setdefault(_ledger_sk(alert), []).append((episode, alert))
            for sk, own in by_key.items():
                self._change(snapshot.factory_id, sk, partial(self._enter, snapshot, own), told)
        return told

    def on_late(
        self, late: Iterable[LateDanger], latest: Mapping[str, Latest], now_ms: int
    ) -> Told:
        """Tell of the dangers that no snapshot has, unless they are part of a known episode."""
        told, now = Told(), format_ms(now_ms)
        for it in sorted(late, key=attrgetter("source_ms")):
            scope, other = (PAST, LIVE) if it.is_past else (LIVE, PAST)
            then = format_time(it.source_ms)
            alert = Alert(it.factory_id, "danger", it.reason, scope, it.value, None, now, then)
            other_sk = _ledger_sk(structs.replace(alert, scope=other))
            stored = self._table.get(layout.cooldown_pk(it.factory_id), other_sk)
            known: list[Span | Episode] = [*decode_ledger(stored.body).spans] if stored else []
            episodes = latest[it.factory_id].alerts
            known += [e for e in episodes if (e.severity, e.reason) == ("danger", it.reason)]
            enter = partial(self._enter_late, it, alert, known)
            self._change(it.factory_id, _ledger_sk(alert), enter, told)
        return told

    def _enter(self, snapshot: Latest, own: list[tuple[Episode, Alert]], ledger: Ledger) -> None:
        now_ms = parse_time(snapshot.updated_at)
        for episode, alert in own:
            cooldown_ms = self._cooldown_ms(alert)
            if not (span := ledger.span(episode.started_at)):
                span = ledger.add(Span(episode.started_at, episode.first_ms, episode.last_ms))
                ledger.to_log[_log_sk(alert)] = alert
                if abs(ledger.ms_since_sent(parse_time(episode.started_at))) >= cooldown_ms:
                    ledger.send(_log_sk(alert), alert, span, now_ms)
            if episode.ended_at and not span.is_over:
                span.is_over, ended = True, structs.replace(alert, ended_at=episode.ended_at)
                ledger.to_end[_log_sk(alert)] = ended
                if span.is_sent:
                    at_end = structs.replace(alert, raised_at=episode.ended_at)
                    ledger.to_queue[f"{_log_sk(at_end)}#resolved"] = ended
            # One that was held back is sent when the cooldown ends. One that was sent is repeated
            # only if recent data confirms it.
            is_wanted = not span.is_over and (episode.is_confirmed or not span.is_sent)
            if is_due := is_wanted and ledger.ms_since_sent(now_ms) >= cooldown_ms:
                score = snapshot.risk.score if snapshot.risk else None
                now = structs.replace(alert, value=episode.last_value, score=score)
                now.raised_at, now.since = snapshot.updated_at, episode.started_at
                ledger.send(_log_sk(now if span.is_sent else alert), now, span, now_ms)
            if is_due or span.is_over:  # Not with each reading, which would cost a write.
                _widen(span, episode.first_ms, episode.last_ms)

    def _enter_late(
        self, late: LateDanger, alert: Alert, known: list[Span | Episode], ledger: Ledger
    ) -> None:
        at_ms, cooldown_ms = late.source_ms, self._cooldown_ms(alert)
        near = [
            it
            for it in (*ledger.spans, *known)
            if it.last_ms >= late.after_ms and it.first_ms <= at_ms + SAME_EPISODE_MS
        ]
        if any(it.first_ms <= at_ms <= it.last_ms for it in near):
            return
        if near and isinstance(span := near[0], Span) and span in ledger.spans:
            _widen(span, at_ms, at_ms)
            return
        span = ledger.add(Span("late", at_ms, at_ms, is_over=True))
        if near:
            return
        ledger.to_log[_log_sk(alert)] = alert
        now_ms = parse_time(alert.raised_at)
        if late.is_past:  # A backlog's cooldown goes by source time, as it would have gone live.
            is_due = all(
                abs(it.first_ms - at_ms) >= cooldown_ms for it in ledger.spans if it.is_sent
            )
        else:
            is_due = ledger.ms_since_sent(now_ms) >= cooldown_ms
        if is_due:
            ledger.send(_log_sk(alert), alert, span, now_ms)

    def _change(
        self, factory_id: str, sk: str, enter: Callable[[Ledger], None], told: Told
    ) -> None:
        pk, ttl = layout.cooldown_pk(factory_id), self._wall_clock() // 1000 + _KEPT_SECONDS
        while True:
            stored = self._table.get(pk, sk)
            ledger = decode_ledger(stored.body) if stored else Ledger()
            before, revision = json.encode(ledger), stored.revision if stored else 0
            enter(ledger)
            if (body := json.encode(ledger)) == before:
                break
            if self._table.swap(Item(pk, sk, body, ttl, revision)):
                revision += 1
                break
        if ledger.to_log or ledger.to_queue or ledger.to_end:
            self._tell(factory_id, ledger, ttl, told)
            # If this fails, another dispatcher has taken over, and it empties them in its turn.
            done = Ledger(ledger.raised_at, ledger.spans)
            self._table.swap(Item(pk, sk, json.encode(done), ttl, revision))

    def _tell(self, factory_id: str, ledger: Ledger, ttl: int, told: Told) -> None:
        if self._queues_all or webhook_of(factory_id, self._settings):
            for sk, alert in ledger.to_queue.items():
                self._table.swap(Item(layout.UNSENT_ALERTS, sk, json.encode(Parcel(alert)), ttl))
                told.has_queued = True
        for sk, alert in (ledger.to_log | ledger.to_end).items():
            pks, body = map(layout.alert_log_pk, (factory_id, None)), json.encode(alert)
            self._table.put([Item(pk, sk, body, ttl, revision=1) for pk in pks])
        told.logged += ledger.to_log.values()
        told.ended += ledger.to_end.values()

    def _cooldown_ms(self, alert: Alert) -> float:
        settings, is_danger = self._settings, alert.severity == "danger"
        seconds = (
            settings.danger_cooldown_seconds if is_danger else settings.warning_cooldown_seconds
        )
        return max(seconds * 1000, 1)


def alert_of(factory_id: str, it: Episode) -> Alert:
    status = "critical" if it.severity == "danger" else "warning"
    scope = status if it.reason == PIPELINE else LIVE
    fields = it.severity, it.reason, scope, it.value, it.score, it.started_at
    return Alert(factory_id, *fields, node_id=it.node_id)


def _widen(span: Span, first_ms: int, last_ms: int) -> None:
    span.first_ms, span.last_ms = min(span.first_ms, first_ms), max(span.last_ms, last_ms)


def _ledger_sk(alert: Alert) -> str:
    return f"{alert.severity}#{alert.reason}#{alert.scope}"


def _log_sk(alert: Alert) -> str:
    sk = f"{layout.RAISED}{alert.raised_at}#{alert.factory_id}#{_ledger_sk(alert)}"
    return f"{sk}#{alert.source_timestamp}" if alert.source_timestamp else sk
