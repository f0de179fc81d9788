"""SHOW ALERTS: a row for each episode that fires, and one for each alert that has none."""

from collections import Counter
from collections.abc import Iterator

from tailrace.engine.alerts.episodes import Episode
from tailrace.engine.alerts.tracker import AlertTracker
from tailrace.formats.frames import Row, Rows
from tailrace.model.alerts import SEVERITIES
from tailrace.model.sources import Column
from tailrace.model.types import BIGINT, BOOLEAN, STRING, TIMESTAMP

_COLUMNS = {
    "NAME": STRING,
    "STATE": STRING,
    "SEVERITY": STRING,
    "KEY": STRING,
    "SINCE": TIMESTAMP,
    "CHANGED_AT": TIMESTAMP,
    "MESSAGE": STRING,
    "PAST": BOOLEAN,
    "ACKNOWLEDGED": BOOLEAN,
    "MUTED_UNTIL": TIMESTAMP,
    "UNDELIVERED": BIGINT,
    "DELIVERY_ERROR": STRING,
    "EPISODE": STRING,
}


def show_alerts(tracker: AlertTracker, *, with_history: bool) -> Rows:
    episodes, (counts, errors) = in_order(tracker, with_history=with_history), undelivered(tracker)
    firing = [episode for episode, state in episodes if state == "firing"]
    rows = [episode_row(tracker, *each) for each in episodes]
    quiet = quiet_rows(tracker, {episode.fired.alert for episode in firing}, counts)
    rows[len(firing) : len(firing)] = quiet
    for row in rows:
        row |= {"UNDELIVERED": counts[row["NAME"]], "DELIVERY_ERROR": errors.get(row["NAME"])}
    columns = [Column(name, type_) for name, type_ in _COLUMNS.items()]
    return Rows(({name: row.get(name) for name in _COLUMNS} for row in rows), columns)


def in_order(tracker: AlertTracker, *, with_history: bool) -> list[tuple[Episode, str]]:
    """Return episodes with their states: the most urgent that fire, and then the newest others."""
    tracker.tick()
    episodes = tracker.state.episodes
    ended = sorted(episodes.ended() if with_history else (), key=lambda each: -each.fired.since_ms)
    firing = [(episode, "firing") for episode in sorted(episodes.firing(), key=_urgency)]
    return firing + [(episode, "resolved" if episode.resolved else "ended") for episode in ended]


def _urgency(episode: Episode) -> tuple[bool, int, int]:
    row = episode.fired
    return row.is_past, -SEVERITIES.index(row.severity), -row.since_ms


def episode_row(tracker: AlertTracker, episode: Episode, state: str) -> Row:
    fired, controls = episode.fired, tracker.controls
    return {
        **{name: value for name, value in fired.columns().items() if name in _COLUMNS},
        "NAME": fired.alert,
        "STATE": state,
        "KEY": fired.key_text,
        "EPISODE": fired.episode_id,
        "CHANGED_AT": (episode.resolved or fired).changed_at_ms,
        "ACKNOWLEDGED": episode.is_acknowledged or controls.is_acknowledged(fired),
        "MUTED_UNTIL": controls.muted_until_ms(fired, tracker.engine.clock())
        if state == "firing"
        else None,
    }


def quiet_rows(tracker: AlertTracker, firing: set[str], undelivered: Counter[str]) -> Iterator[Row]:
    """An alert whose query does not run is never shown as ok. Nor is one that waits for another."""
    engine, states = tracker.engine, dict.fromkeys(sorted(undelivered), "ok")
    severities = {
        n: each.alert.severity for n, each in engine.catalog.sources.items() if each.alert
    }
    for name in sorted(severities):
        running = next(iter(engine.graph.writers(name)), None)
        status = running.status.lower() if running else "terminated"
        is_behind = running is not None and running.offset is not None
        states[name] = status if status != "running" else "behind" if is_behind else "ok"
    mutes = tracker.controls.mutes(engine.clock())
    for name, state in states.items():
        if name not in firing or state != "ok":
            ends = (until_ms for until_ms, each in mutes if each.name.text == name)
            row = {"NAME": name, "STATE": state, "SEVERITY": severities.get(name)}
            yield row | {"MUTED_UNTIL": max(ends, default=None)}


def undelivered(tracker: AlertTracker) -> tuple[Counter[str], dict[str, str]]:
    """Return, by alert, how many rows a target lacks, and why."""
    queue, counts, errors = tracker.state.queue, Counter[str](), dict[str, str]()
    for target in queue.targets():
        state = queue.state(target)
        lacking = Counter(entry.row.alert for entry in queue.waiting(target).values())
        lacking.update(state.lost)
        counts += lacking
        cause = state.cause if target in tracker.wakers else f"No --notify {target}=URL is given."
        if cause is not None:
            errors |= dict.fromkeys(
                lacking if state.failures or cause != state.cause else state.lost,
                f"{target}: {cause}",
            )
    return counts, errors
