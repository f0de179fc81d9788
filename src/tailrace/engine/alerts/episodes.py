"""The episodes that fire, the latest of those that have ended, and which of their rows are told.

An episode that is known only from a backlog is told once, when it fires. A live one is told again
when it is resolved. A mute only delays what is still news at its end: that an episode fires, or
that one which was told has been resolved.
"""

from collections.abc import Callable, Iterator

from msgspec import Struct

from tailrace.model.alerts import AlertRow
from tailrace.operators.state_store import StateStore, serde_of

MOST_ENDED = 10_000


class Episode(Struct):
    fired: AlertRow  # Its latest row that says it fires.
    resolved: AlertRow | None = None
    is_told: bool = False
    is_acknowledged: bool = False  # For one that fires, the shared controls say this instead.


class Episodes:
    def __init__(
        self,
        store: StateStore,
        is_muted: Callable[[AlertRow], bool],
        is_acknowledged: Callable[[AlertRow], bool],
        tell: Callable[[AlertRow], None],
    ) -> None:
        serde = serde_of(Episode)
        self._firing = store.map("firing", in_place=False, serde=serde)  # By key.
        self._ended = store.map("ended", in_place=False, serde=serde)  # By id.
        self._order = store.map("order", in_place=False)  # The ids of those, by number.
        self._newest_ms = store.map("newest", in_place=False)  # Each key's latest SINCE.
        self._muted_ends = store.map("muted ends", in_place=False, serde=serde_of(AlertRow))
        self._counters = store.map("counters", in_place=False)
        self._is_muted, self._is_acknowledged, self._tell = is_muted, is_acknowledged, tell

    def firing(self) -> Iterator[Episode]:
        return iter(self._firing.values())

    def ended(self) -> Iterator[Episode]:
        return iter(self._ended.values())

    def of_key(self, key: tuple[str, str]) -> Episode | None:
        return self._firing.get(key)

    def has(self, row: AlertRow) -> bool:
        """Say whether it has had this change, or a later one of the same episode."""
        if (ended := self._ended.get(row.episode_id)) is not None:
            return row.is_firing or ended.resolved is not None
        current = self._firing.get(row.key)
        return row.is_firing and current is not None and current.fired.since_ms == row.since_ms

    def take(self, row: AlertRow, *, is_news: bool = True) -> None:
        """A row that is not news is from before this server was to tell anybody."""
        current: Episode | None = self._firing.get(row.key)
        is_current = current is not None and current.fired.since_ms == row.since_ms
        episode = current if is_current else None
        if row.is_firing:
            episode = Episode(row, is_told=not is_news or self._told(row))
            if row.since_ms < self._newest_ms.get(row.key, 0) and (row.is_past or not row.origin):
                self._archive(episode)  # Its key has had a later episode.
                return
            if current is not None and not is_current:
                self._archive(current)
            self._firing[row.key], self._newest_ms[row.key] = episode, row.since_ms
            return
        episode = episode or self._ended.get(row.episode_id) or Episode(row, is_told=True)
        is_owed = is_news and episode.is_told and not (row.is_past and episode.fired.is_past)
        if is_owed and not self._told(row):
            self._muted_ends[row.episode_id] = row
        episode.resolved = row
        if is_current:
            del self._firing[row.key]
        self._archive(episode)

    def end(self, is_over: Callable[[AlertRow], bool]) -> None:
        """Move some episodes to the history, unresolved, as nothing more will be heard of them."""
        for episode in [each for each in self.firing() if is_over(each.fired)]:
            del self._firing[episode.fired.key]
            self._archive(episode)

    def tell_unmuted(self) -> None:
        for episode_id, row in list(self._muted_ends.items()):
            if self._told(row):
                del self._muted_ends[episode_id]
        for episode in [each for each in self.firing() if not each.is_told]:
            episode.is_told = self._told(episode.fired)
            if episode.is_told:
                self._firing[episode.fired.key] = episode

    def _told(self, row: AlertRow) -> bool:
        if is_told := not self._is_muted(row):
            self._tell(row)
        return is_told

    def _archive(self, episode: Episode) -> None:
        episode_id, number = episode.fired.episode_id, self._counters.get("ended", 0)
        episode.is_acknowledged |= self._is_acknowledged(episode.fired)
        if episode_id not in self._ended:
            self._order[number], self._counters["ended"] = episode_id, number + 1
            if (oldest := self._order.pop(number - MOST_ENDED, None)) is not None:
                self._ended.pop(oldest, None)
        self._ended[episode_id] = episode
