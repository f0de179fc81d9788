"""Keeps track of an engine's alerts: their episodes, their controls and what is yet to be told."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from tailrace.engine.alerts.controls import Controls
from tailrace.engine.alerts.episodes import Episodes
from tailrace.engine.alerts.feeds import Feeds
from tailrace.engine.alerts.host import Host
from tailrace.engine.alerts.queue import Queue
from tailrace.engine.alerts.sharing import SharedProgress
from tailrace.model.alerts import AlertRow
from tailrace.model.errors import AnalysisError, suggest
from tailrace.model.sources import Column
from tailrace.model.types import BOOLEAN, STRING, TIMESTAMP
from tailrace.sql.statements import ControlAlert

_HISTORY_IS_OLD_MS = 600_000
_ROW_COLUMNS = (
    *(Column(name, STRING) for name in ("STATE", "SEVERITY", "MESSAGE")),
    *(Column(name, TIMESTAMP) for name in ("SINCE", "CHANGED_AT")),
    Column("PAST", BOOLEAN),
)


class State:
    """What is kept in the backend's store for alerts. After a rollback it is made anew."""

    def __init__(self, tracker: "AlertTracker") -> None:
        self.store = store = tracker.engine.backend.alert_store
        self.settings = store.map("settings", in_place=False)
        self.queue = Queue(store)
        is_acknowledged = tracker.controls.is_acknowledged
        self.episodes = Episodes(store, tracker.is_muted, is_acknowledged, tracker.tell)
        self.feeds = Feeds(tracker.engine, store, tracker.take)
        self.mutes: object = None  # Those that were in force at the last tick.


class AlertTracker:
    """Use it inside a transaction."""

    def __init__(self, engine: Host) -> None:
        self.engine = engine
        self.controls = Controls(
            engine.backend.catalog_store, engine.functions, engine.clock, self.columns_of
        )
        # The alerts that have no stream, each with the names of its labels.
        self.kinds: dict[str, list[str]] = {}
        self.wakers: dict[str, Callable[[], None]] = {}  # Of the targets that are bound.
        self._state: State | None = None

    @property
    def state(self) -> State:
        if self._state is None or self._state.store is not self.engine.backend.alert_store:
            if self._state is not None:
                self._state.feeds.close()
            self._state = State(self)
            self.follow()
        return self._state

    def follow(self) -> None:
        """Call it when the catalog may have changed."""
        if gone := self.state.feeds.follow():
            self.state.episodes.end(lambda row: row.alert in gone and row.origin is not None)
            store, now_ms = self.engine.backend.catalog_store, self.engine.clock()
            for name in {each.name.text for _, each in self.controls.mutes(now_ms)} & {*gone}:
                store.change(partial(self.controls.unmute, name, None, now_ms))

    def take(self, row: AlertRow, is_history: bool) -> None:
        """A new server does not tell of a cluster's old rows, unless another has begun to."""
        backend, is_news = self.engine.backend, True
        if backend.is_shared and is_history:
            is_recent = row.changed_at_ms > self.engine.clock() - _HISTORY_IS_OLD_MS
            progress = (SharedProgress(backend.catalog_store, name) for name in self.wakers)
            is_news = is_recent or any(each.has_begun for each in progress)
        self.state.episodes.take(row, is_news=is_news)

    def fire(
        self, alert: str, labels: dict[str, Any], severity: str, message: str, for_ms: int = 0
    ) -> None:
        """Start an episode of an alert that has no stream, unless one fires already."""
        now_ms = self.engine.clock()
        row = AlertRow(alert, labels, True, now_ms - for_ms, now_ms, severity, message)
        if self.state.episodes.of_key(row.key) is None:
            self.state.episodes.take(row)

    def resolve(self, alert: str, labels: dict[str, Any], message: str) -> None:
        key, episodes = AlertRow(alert, labels, False, 0, 0, "", "").key, self.state.episodes
        if (episode := episodes.of_key(key)) is not None:
            now_ms = self.engine.clock()
            episodes.take(
                replace(episode.fired, is_firing=False, changed_at_ms=now_ms, message=message)
            )

    def firing_labels(self, alerts: Collection[str]) -> set[tuple[str, str]]:
        """Return the name and the one label of each episode that fires, of some alerts."""
        rows = (episode.fired for episode in self.state.episodes.firing())
        own = (row for row in rows if row.alert in alerts and row.origin is None)
        return {(row.alert, label) for row in own for label in row.labels.values()}

    def is_muted(self, row: AlertRow) -> bool:
        return self.controls.muted_until_ms(row, self.engine.clock()) is not None

    def tell(self, row: AlertRow) -> None:
        for name in [each.lower() for each in row.notify] or self.state.settings.get("targets", ()):
            self.state.queue.add(name, row)
            if name in self.wakers:
                self.wakers[name]()

    def tick(self) -> None:
        """Tell of what still fires when its mute has ended."""
        state, mutes = self.state, self.controls.mutes(self.engine.clock())
        if mutes != state.mutes:
            state.mutes = mutes
            state.episodes.tell_unmuted()

    def columns_of(self, alert: str) -> Sequence[Column]:
        source = self.engine.catalog.sources.get(alert)
        if source is not None and source.alert is not None:
            return source.columns
        if alert not in self.kinds:
            names = [name for name, each in self.engine.catalog.sources.items() if each.alert]
            fix = suggest(alert, [*names, *self.kinds], "alerts")
            raise AnalysisError(f"There is no alert {alert}.", fix=fix)
        return [*(Column(name, STRING) for name in self.kinds[alert]), *_ROW_COLUMNS]

    def control(self, statement: ControlAlert, variables: Mapping[str, str]) -> str:
        """Carry out ACKNOWLEDGE, MUTE or UNMUTE, inside the catalog store's `change`."""
        controls, name, now_ms = self.controls, statement.name.text, self.engine.clock()
        try:
            where = controls.where(statement)
        except AnalysisError as error:
            span = error.span or statement.name.span
            raise AnalysisError(error.cause, span=span, fix=error.fix) from None
        if statement.action == "ACKNOWLEDGE":
            rows = [episode.fired for episode in self.state.episodes.firing()]
            named = {row.episode_id for row in rows if where(row)}
            controls.acknowledge(
                {*named, *(r.episode_id for r in rows if controls.is_acknowledged(r))}
            )
            self.state.episodes.end(lambda row: row.is_past and row.episode_id in named)
            self.state.queue.forget_lost(name)
            return f"Acknowledged {len(named):,} {'episode' if len(named) == 1 else 'episodes'}."
        if statement.action == "MUTE":
            controls.mute(statement, variables, now_ms)
            done = f"Alert {name} was muted."
        else:
            count = controls.unmute(name, statement.where, now_ms)
            done = f"Ended {count} {'mute' if count == 1 else 'mutes'} of alert {name}."
        self.tick()
        return done

    def undelivered(self) -> dict[str, int]:
        """Return how many rows wait for each target, or were given up."""
        queue = self.state.queue
        return {
            name: len(queue.waiting(name)) + sum(queue.state(name).lost.values())
            for name in sorted({*queue.targets(), *self.wakers})
        }
