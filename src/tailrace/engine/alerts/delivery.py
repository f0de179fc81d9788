"""Sends one target its notifications, from a thread of its own.

The engine is held only to choose the rows and to note the outcome, and never while the target is
called. A row leaves the queue after the target has taken it, so a crash can only repeat it.
"""

from collections import defaultdict
from contextlib import suppress
from threading import Event, Thread
from time import monotonic

from tailrace.connectors.notifications.messages import Notification
from tailrace.connectors.notifications.pacing import MOST_ROWS, Pace, retry_seconds
from tailrace.connectors.notifications.targets import NotDelivered, Target
from tailrace.engine.alerts.queue import Entry, Queue, Rank
from tailrace.engine.alerts.sharing import SharedProgress
from tailrace.engine.alerts.tracker import AlertTracker
from tailrace.engine.clock import Reminder, system_clock
from tailrace.model.errors import TailraceError

_LOOK_EVERY_SECONDS = 0.1  # While rows wait for their turn.
_AFTER_FAULT_SECONDS = 1.0


class Delivery:
    def __init__(self, tracker: AlertTracker, name: str, target: Target) -> None:
        self.name, self.target = name, target
        self.given_up = 0  # Rows that the target has refused for good, in this run.
        self._tracker, self._engine = tracker, tracker.engine
        backend = self._engine.backend
        self.shared = SharedProgress(backend.catalog_store, name) if backend.is_shared else None
        self._paces: dict[Rank, Pace] = defaultdict(Pace)
        self._remind = Reminder(self._engine.log.report)
        self._woken, self._is_ending = Event(), False
        self._thread = Thread(target=self._run, name="notifications", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def end(self) -> None:
        """Send what is due without any rest, and stop at the first failure."""
        self._is_ending = True
        self.wake()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        while True:
            self._woken.clear()
            was_ending = self._is_ending
            try:
                wait_seconds = self._step()
            except Exception as error:  # If this thread ended, nobody would be told again.
                cause = error.cause if isinstance(error, TailraceError) else repr(error)
                if not self._is_ending:
                    self._say(f"Notifications to {self.name} wait. {cause}")
                wait_seconds = _AFTER_FAULT_SECONDS
            if wait_seconds != 0:
                if was_ending:
                    return
                self._woken.wait(wait_seconds)

    def _step(self) -> float | None:
        """Send a notification if one is due. Return how long to wait, or None if for a row."""
        with self._engine.transaction():
            queue = self._tracker.state.queue
            if (left_ms := queue.state(self.name).due_ms - system_clock()) > 0:
                return left_ms / 1000
            waiting = self._untold(queue)
            if not (chosen := queue.next_for(self._claimed(waiting), self._rows_now)):
                return _LOOK_EVERY_SECONDS if waiting else None
        entries = list(chosen.values())
        try:
            self.target.send(Notification([entry.row for entry in entries]))
        except NotDelivered as failure:
            self._note(chosen, failure)
        else:
            self._paces[entries[0].rank].sent(len(entries), monotonic())
            self._note(chosen, None)
        return 0

    def _rows_now(self, rank: Rank, waiting: int) -> int:
        count = self._paces[rank].rows_now(waiting, monotonic())
        return count or (min(waiting, MOST_ROWS) if self._is_ending else 0)

    def _untold(self, queue: Queue) -> dict[int, Entry]:
        if shared := self.shared:
            waiting = queue.waiting(self.name).items()
            queue.remove([number for number, entry in waiting if shared.is_told(entry.row)])
        return queue.waiting(self.name)

    def _claimed(self, waiting: dict[int, Entry]) -> dict[int, Entry]:
        """A server's built-in alerts are its own, and go out even if the cluster is down."""
        own = {number: entry for number, entry in waiting.items() if entry.row.origin is None}
        if self.shared is None or len(own) == len(waiting):
            return waiting
        if not own and self.shared.claim():
            return self._untold(self._tracker.state.queue)
        return own

    def _note(self, chosen: dict[int, Entry], failure: NotDelivered | None) -> None:
        is_shared = any(entry.row.origin for entry in chosen.values())
        with self._engine.transaction():
            state = self._tracker.state
            queue, failures = state.queue, state.queue.state(self.name).failures
            if failure is None:
                queue.delivered(self.name, chosen)
            elif failure.is_final:
                self.given_up += len(chosen)
                queue.lose(self.name, chosen, f"{failure} That is final, so it was not repeated.")
            else:
                seconds = max(failure.wait_seconds, retry_seconds(failures + 1))
                queue.failed(self.name, str(failure), system_clock() + int(seconds * 1000))
            if self.shared and is_shared and (failure is None or failure.is_final):
                rows = (entry.row for entry in queue.waiting(self.name).values())
                self.shared.note(dict(state.feeds.offsets.items()), rows)
        if failure is not None:
            fate = "is given up" if failure.is_final else "will be tried again"
            self._say(f"A notification to {self.name} has failed, and {fate}. {failure}")

    def _say(self, message: str) -> None:
        with suppress(OSError):  # Standard error may be on a disk that is full.
            self._remind(message)
