"""Keeps a step's stream time from passing that of the earlier steps which hold its rows back.

An outer join, an OVER with a grace period and a window under EMIT FINAL are *holding steps*: each
keeps a row until its own stream time has moved on. Say that an alarm of 10:00 waits for its ack,
and that the next alarm or ack comes at 12:00. The alarm's NULL row comes out only then. If a second
join went by the readings on its other side, it would have forgotten those of 10:00 long before.

So a holding step announces its stream time, which is its *progress*. A later step that has other
inputs too moves its own stream time only as far as the lowest progress, just as it does not move it
past the clock. A held row is at most `analysis.delay_ms` older than that, and the later step has
added as much to its grace period.

A row that waits for LEAD or FOLLOWING can be held for any length of time. Such an OVER announces
nothing, so files do not move the later step's time until they have all been read. Live rows do.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct

from tailrace.operators.base import FOREVER, Context, Operator
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.state_store import StateStore

# Takes the name of a holding step, and the stream time that it has reached.
ProgressListener = Callable[[str, int], None]


class HoldingStep(Struct, frozen=True):
    """What a later step knows of a holding step."""

    name: str
    holds_live_rows: bool = True  # With no grace period, some steps hold only the rows of files.
    # After this long with no progress it is left out, until it makes some. None is never.
    timeout_ms: int | None = None
    looks_ahead: bool = False  # It makes progress only at the end of a run's files.


class Announcer(Operator):
    """Announces the progress of one holding step. It has no state to store."""

    name: str
    listeners: Sequence[ProgressListener] = ()
    read_time: Callable[[], int]

    def __init__(self, store: StateStore) -> None:
        self.time_ms = -1

    def announce(self) -> None:
        """Call this after the step has written the rows that its stream time lets go."""
        if (time_ms := self.read_time()) > self.time_ms:
            self.time_ms = time_ms
            for listener in self.listeners:
                listener(self.name, time_ms)

    def idle(self, now_ms: int) -> int:
        if self.listeners:
            self.announce()
        return FOREVER

    def snapshot(self) -> Iterable[object]:
        return ()

    @property
    def memory_ms(self) -> int:
        return 0


class Progress(Operator):
    """How far the holding steps before one step have come."""

    def __init__(self, context: Context, store: StateStore) -> None:
        self.context = context
        self.live_cap_ms = self.file_cap_ms = FOREVER  # The lowest progress that counts.
        self.newest = [-1, -1]  # For each input, the highest time that the cap has cut short.
        # These are called when the cap has risen, and when it has fallen.
        self.on_rise: Callable[[], object] = bool
        self.on_fall: Callable[[], object] = bool
        self._times: dict[str, int] = {}
        self._moved_at: dict[str, int] = {}  # By the steady clock.
        self._idle: set[str] = set()
        self._steps: Sequence[HoldingStep] = ()
        self._file_delay_ms = 0
        self._live: list[str] = []
        self._all: list[str] = []
        store.keep("progress", self, "saved")

    @property
    def saved(self) -> list[Any]:
        return [dict(self._times), dict(self._moved_at), sorted(self._idle), list(self.newest)]

    @saved.setter
    def saved(self, saved: list[Any]) -> None:
        self._times, self._moved_at = dict(saved[0]), dict(saved[1])
        self._idle, self.newest = set(saved[2]), list(saved[3])

    @property
    def cap_ms(self) -> int:
        return self.live_cap_ms if self.context.is_live else self.file_cap_ms

    def wait_for(self, steps: Sequence[HoldingStep], file_delay_ms: int = 0) -> None:
        """Set the holding steps. They change when a query that fills an input starts or ends.

        `file_delay_ms` is as for `DelayedGuard`: no grace period allows for that part of a delay.
        """
        self._steps, self._file_delay_ms = steps, file_delay_ms
        self._times = {step.name: self._times.get(step.name, 0) for step in steps}
        self._list_awaited()

    def move(self, name: str, time_ms: int) -> None:
        if time_ms <= self._times.get(name, FOREVER):
            return
        self._times[name], self._moved_at[name] = time_ms, self.context.steady_ms
        if name in self._idle:
            self._idle.remove(name)
            self._list_awaited()
            self.on_fall()
        elif len(self._all) == 1 and not self._file_delay_ms:  # This is the usual case, and quick.
            self.file_cap_ms = time_ms
            self.live_cap_ms = time_ms if self._live else FOREVER
        else:
            self._find_caps()
        self.on_rise()

    def idle(self, now_ms: int) -> int:
        for step in self._steps:
            if step.timeout_ms is None or step.name in self._idle:
                continue
            if now_ms - self._moved_at.setdefault(step.name, now_ms) >= step.timeout_ms:
                self._idle.add(step.name)
                self._list_awaited()
                self.on_rise()
        return FOREVER

    def end_files(self) -> None:
        for step in self._steps:
            if step.looks_ahead and max(self.newest) >= 0:
                self.move(step.name, max(self.newest) + self._file_delay_ms)

    def _list_awaited(self) -> None:
        steps = [step for step in self._steps if step.name not in self._idle]
        self._all = [step.name for step in steps]
        self._live = [step.name for step in steps if step.holds_live_rows]
        self._find_caps()

    def _find_caps(self) -> None:
        times = (max(self._times[name] - self._file_delay_ms, 0) for name in self._all)
        self.file_cap_ms = min(times, default=FOREVER)
        self.live_cap_ms = min(map(self._times.__getitem__, self._live), default=FOREVER)

    def snapshot(self) -> Iterable[object]:
        return [*self._times.items(), [max(self.file_cap_ms, ms) for ms in self.newest]]

    @property
    def memory_ms(self) -> int:
        return 0


class ProgressGuard(TimestampGuard):
    """Caps the stream time that one input gives a step at the progress of the holding steps."""

    __slots__ = ("_guard", "_input", "_progress")

    def __init__(self, guard: TimestampGuard, progress: Progress, input_: int) -> None:
        self._guard, self._progress, self._input = guard, progress, input_
        self.context, self.may_warn = guard.context, False

    @property
    def ceiling_ms(self) -> int:  # type: ignore[override]
        return self._guard.ceiling_ms

    @property
    def horizon_ms(self) -> int:
        return self._guard.horizon_ms

    @property
    def cap_ms(self) -> int:
        own_ms, progress_ms = self._guard.cap_ms, self._progress.cap_ms
        return own_ms if own_ms < progress_ms else progress_ms

    def capped(self, time_ms: int) -> int:
        return self._held(self._guard.capped(time_ms))

    def reached(self, time_ms: int) -> int:
        return self._held(self._guard.reached(time_ms))

    def check_order(self, time_ms: int, step: str) -> None:
        self._guard.check_order(time_ms, step)

    def _held(self, time_ms: int) -> int:
        progress = self._progress
        if time_ms <= (cap_ms := progress.cap_ms):
            return time_ms
        if time_ms > progress.newest[self._input]:
            progress.newest[self._input] = time_ms
        return cap_ms
