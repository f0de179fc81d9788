"""The alerts that need no SQL. They are about the engine itself, and a thread looks for them."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from shutil import disk_usage
from threading import Event, Thread
from time import monotonic

from msgspec import Struct

from tailrace.engine.alerts.tracker import AlertTracker
from tailrace.model.errors import TailraceError


class Kind(Struct, frozen=True):
    label: str  # The column that says what it is about.
    severity: str
    for_seconds: float = 0  # How long a fault must last, so that a reconnection tells nobody.


BUILT_IN = {
    "INPUT_DOWN": Kind("INPUT", "danger", 10),
    "OUTPUT_FAILING": Kind("OUTPUT", "warning", 10),
    "QUERY_FAILING": Kind("QUERY", "danger"),
    "DISK_NEARLY_FULL": Kind("FOLDER", "danger"),
    "RECORDS_SKIPPED": Kind("TOPIC", "warning"),
    "RECORDS_LOST": Kind("TOPIC", "danger"),
}

_LOOK_EVERY_SECONDS = 1.0
_SKIPS_OVER_SECONDS = 60
_LEAST_SKIPS = 10
_LEAST_FREE_SHARE, _LEAST_FREE_BYTES, _AMPLE_BYTES = 0.05, 100 * 2**20, 5 * 2**30

# An alert's name, what it is about, and its fault. That is None if all is well.
Finding = tuple[str, str, str | None]


class Monitor:
    def __init__(self, tracker: AlertTracker) -> None:
        self._tracker, self._engine = tracker, tracker.engine
        self._first_seen: dict[tuple[str, str], float] = {}
        self._tallies: deque[tuple[float, Counter[tuple[str, str]]]] = deque()
        self._stopped = Event()

    def start(self) -> None:
        Thread(target=self._run, name="built-in alerts", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def look(self, now: float) -> None:
        """Fire and resolve the built-in alerts. `now` is a monotonic time, in seconds."""
        parts = list(self._parts())  # A check can take seconds, so the engine is not held for it.
        with self._engine.transaction(is_routine=True):
            firing = self._tracker.firing_labels(BUILT_IN)
            findings = [*parts, *self._queries(), *self._disk(firing), *self._skips(now)]
            known = {(name, about) for name, about, _ in findings}
            # A part that is gone is well. But no records are no news of whether they are skipped.
            topics = {source.topic for source in self._engine.catalog.sources.values()}
            topics |= {about for _, about, _ in parts}
            gone = (n for n in firing - known if n[0] != "RECORDS_SKIPPED" or n[1] not in topics)
            for name, about, fault in [*findings, *((*each, None) for each in gone)]:
                self._judge(name, about, fault, now)
            self._tracker.tick()

    def _judge(self, name: str, about: str, fault: str | None, now: float) -> None:
        kind = BUILT_IN[name]
        if fault is None:
            self._first_seen.pop((name, about), None)
            self._tracker.resolve(name, {kind.label: about}, f"{about} is well again.")
        elif (seconds := now - self._first_seen.setdefault((name, about), now)) >= kind.for_seconds:
            self._tracker.fire(name, {kind.label: about}, kind.severity, fault, int(seconds * 1000))

    def _run(self) -> None:
        while not self._stopped.wait(_LOOK_EVERY_SECONDS):
            with suppress(TailraceError, OSError):  # The health check reports these.
                self.look(monotonic())

    def _parts(self) -> Iterator[Finding]:
        health = self._engine.health
        for part in health.parts():
            kind, _, address = part.partition(" ")
            if kind in ("input", "output") or (part == "kafka" and self._engine.backend.is_shared):
                fault = health.fault(part)
                name = "OUTPUT_FAILING" if kind == "output" else "INPUT_DOWN"
                yield name, address or part, fault and f"The {part} is down. {fault}"
            elif kind == "topic":
                yield "RECORDS_LOST", address, health.fault(part)

    def _queries(self) -> Iterator[Finding]:
        for each in self._engine.graph.queries.values():
            yield "QUERY_FAILING", each.id, each.error and f"{each.id} has stopped: {each.error}"

    def _disk(self, firing: set[tuple[str, str]]) -> Iterator[Finding]:
        if (folder := self._engine.backend.folder) is not None:
            usage = disk_usage(folder)
            least = max(min(usage.total * _LEAST_FREE_SHARE, _AMPLE_BYTES), _LEAST_FREE_BYTES)
            # It takes half as much again to resolve it, so that it does not flap.
            is_full = usage.free < least * (1.5 if ("DISK_NEARLY_FULL", folder) in firing else 1)
            fault = f"The disk of {folder} has {usage.free // 2**20:,} MB free."
            yield "DISK_NEARLY_FULL", folder, fault if is_full else None

    def _skips(self, now: float) -> Iterator[Finding]:
        tallies, tally = self._tallies, self._engine.log.tally
        if not tallies:
            tallies.append((now, Counter()))
        while len(tallies) > 1 and tallies[1][0] <= now - _SKIPS_OVER_SECONDS:
            tallies.popleft()
        recent = tally - tallies[0][1]
        tallies.append((now, tally.copy()))
        for topic in dict.fromkeys(t for what, t in recent if what in ("read from", "written to")):
            read = recent["read from", topic] + recent["written to", topic]
            skipped = min(recent["dropped from", topic] + recent["refused by", topic], read)
            fault = f"{skipped:,} of the last {read:,} records of {topic} were skipped."
            if 2 * skipped <= read:
                yield "RECORDS_SKIPPED", topic, None
            elif skipped >= _LEAST_SKIPS:
                yield "RECORDS_SKIPPED", topic, f"{fault} The processing log says why."
