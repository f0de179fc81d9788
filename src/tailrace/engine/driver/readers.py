"""Reads one source into the engine, so that each record is committed exactly once."""

import os
from collections.abc import Callable, Collection
from itertools import count
from threading import Event
from time import monotonic
from typing import Protocol

from tailrace.connectors.protocols import Source
from tailrace.engine.driver.retries import Retries
from tailrace.engine.engine import Engine

# If a live source has not been polled for this long, records may have queued up in it.
_STALL_SECONDS = 0.25


class Merge(Protocol):
    """Commits the records of several readers together, in time order. See `broker_merge.py`."""

    @property
    def members(self) -> Collection["SourceReader"]: ...

    def is_due(self, reader: "SourceReader") -> bool: ...

    def join(self, reader: "SourceReader", is_stopping: Callable[[], bool]) -> None: ...


class SourceReader:
    def __init__(self, engine: Engine, source: Source, number: int) -> None:
        self.source = source
        # Is set when later sources need not wait for this one: it is live, has ended or has failed.
        self.lets_others_start = Event()
        self.find_merge: Callable[[], Merge | None] = lambda: None
        self._engine, self._key = engine, ("last commit of", number)
        run = os.urandom(8).hex()
        self._tokens = (f"{run}-{each}" for each in count())
        self._token: str | None = None  # Names what has been polled and not yet committed.
        self._put_token: str | None = None  # The latest that has been put.
        self._is_open = False
        self._polled_at = self._current_at = float("-inf")
        self._note_loaded()

    @property
    def has_ended(self) -> bool:
        return self.source.has_ended and self._token is None

    def is_behind(self) -> bool:
        is_stalled = self.source.is_live and monotonic() > self._current_at + _STALL_SECONDS
        is_held = bool(self.source.backlog and self.source.backlog.waiting)
        return not self.has_ended and (is_stalled or is_held or self.source.is_behind())

    def open(self) -> None:
        with self._engine.transaction() as engine:
            self.source.open(engine.backend.metadata)
        self.source.connect()
        self._is_open = True

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.source.close()

    def read(
        self,
        is_stopping: Callable[[], bool],
        retries: Retries,
        on_turn: Callable[[], None] = lambda: None,
        until: Callable[[], bool] = bool,
    ) -> None:
        """Read until the source ends or the run stops. What has been polled is still committed.

        Once `until` is true, it returns at once, and a later call polls again.
        """

        def turn() -> bool:
            return self._turn(is_stopping)

        def recover() -> bool:
            """The source works again only once it has committed records, or has none waiting."""
            while not turn() and not is_stopping() and (self._token or self.source.is_behind()):
                pass
            return True

        try:
            while not until() and (self._token or not (self.source.has_ended or is_stopping())):
                retries.run(turn, recover)
                self._note_loaded()
                on_turn()
        finally:
            if until():
                self._token = None
            else:
                self.lets_others_start.set()

    def take(self, limit_ms: int) -> bool:
        """For a merge: take the fetched records up to a time, and say if there is any to `put`."""
        if self.source.take(limit_ms):
            self._token = next(self._tokens)
        return self._token is not None

    def put(self) -> None:
        metadata = self._engine.backend.metadata
        self.source.put(metadata)
        metadata[self._key] = self._token

    def _due_merge(self) -> Merge | None:
        merge = self.find_merge()
        return merge if merge and merge.is_due(self) else None

    def _note_loaded(self) -> None:
        if self.source.is_live and not self.source.is_loading:
            self.lets_others_start.set()

    def _turn(self, is_stopping: Callable[[], bool]) -> bool:
        """Return whether anything was committed. After a failure, it can be called again."""
        source, has_polled = self.source, self._token is not None
        # 1. The records of the last poll are committed, together with their offsets.
        if has_polled:
            while not self._commit(
                0 if is_stopping() or self._due_merge() else source.wait_seconds()
            ):
                self._poll_more()
        self._token, self._current_at = None, self._polled_at
        try:
            # 2. The source may now forget them. One that has failed starts over from its offsets.
            if self._is_open:
                source.acknowledge()
            else:
                self.open()
            # 3. It waits for more, and other threads have the engine meanwhile.
            self._polled_at = monotonic()
            if source.has_ended or is_stopping():
                return has_polled
            if merge := self._due_merge():
                source.fetch()
            elif source.poll():
                self._token = next(self._tokens)
        except Exception:
            self.lets_others_start.set()
            self.close()
            raise
        if merge:  # If its commit fails, the next turn commits this source's part again.
            merge.join(self, is_stopping)
        return has_polled

    def _poll_more(self) -> None:
        """Wait a moment for more records that can share the commit."""
        try:
            self._current_at = self._polled_at = monotonic()
            if self.source.poll():
                self._token = next(self._tokens)
        except Exception:
            self._commit(0)
            self._token = None
            self.lets_others_start.set()
            self.close()
            raise

    def _commit(self, wait_seconds: float) -> bool:
        """Put what was polled. Return False if its commit has been put off.

        An error can come after the commit, so only the stored token can tell if it happened.
        """
        backend = self._engine.backend
        group = backend.commit_group if wait_seconds else None
        if group and self._put_token == self._token:  # Nothing more has come.
            if group.is_open:
                return False
            group = None
        with self._engine.transaction(is_routine=group is not None):
            if group:
                group.open(wait_seconds)
            if backend.metadata.get(self._key) != self._token:
                backend.atomically(self.put)
        self._put_token = self._token
        return group is None or (not group.is_open and self._commit(0))
