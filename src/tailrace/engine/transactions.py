"""Transactions: how threads take turns with an engine, and what follows each commit.

When a transaction ends, queries that are behind catch up, and push queries are given what has been
committed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from time import thread_time
from typing import Self, TypeVar

from tailrace.dataflow.catch_up import RECORDS_PER_STEP
from tailrace.dataflow.graph import Graph
from tailrace.engine.backend import Backend
from tailrace.engine.demand import Demand
from tailrace.engine.push import TransientQueries
from tailrace.engine.turns import FairLock, Pace
from tailrace.functions.registry import Functions
from tailrace.model.errors import UsageError
from tailrace.sql import statements as sql

T = TypeVar("T")


class Transactions(ABC):
    """The part of an engine that decides when work runs and when it is committed."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.dataflow = backend, backend.dataflow
        self.functions = Functions()  # A transaction may have to plan the stored queries.
        self.transients = TransientQueries(backend)
        self.lock = FairLock()  # Hold it to keep other threads out over several transactions.
        self.demand = Demand()
        self.dataflow.is_hurried = self.demand.is_steady
        self._pace = Pace(self.demand, RECORDS_PER_STEP)
        self._script_variables: Mapping[str, str] = {}  # Those of the script that is being read.
        self._is_closed = self._is_in_transaction = self._is_in_script = False
        self._is_catching_up = False
        self._changes = -1  # How often the queries had changed at the last `_follow_queries`.

    @property
    def graph(self) -> Graph:
        return self.dataflow.graph

    @contextmanager
    def transaction(
        self, first: sql.Statement | None = None, *, is_routine: bool = False
    ) -> Iterator[Self]:
        """Have the engine to oneself, and commit at the end. Inside another, it does nothing.

        Name the `first` statement if it is known: TERMINATE and DROP work even while a stored
        query cannot start. One that `is_routine` shows nobody a row, and so may be a part of the
        backend's commit group.
        """
        with self.lock:
            if self._is_closed:
                raise UsageError("The connection is closed.")
            if self._is_in_transaction:
                yield self
                return
            if self._is_in_script and not only_defines(first):
                self._catch_up_in_script(first)
            self._close_group(if_awaited=is_routine)
            self._is_in_transaction = True
            try:
                with self.backend.transaction(self.functions, removes=_removes(first)):
                    yield self
                    if (changes := self.dataflow.changes + self.transients.opened) != self._changes:
                        self._changes = changes
                        self._follow_queries()
                    # One caller sees the catch-up through, and the others go on meanwhile.
                    may_read = not (self._is_catching_up or self._is_in_script)
                    is_behind = may_read and self._read_on()
            finally:
                self._is_in_transaction = False
            self._is_catching_up |= is_behind
            self._close_group(if_awaited=True)
            self.transients.wake_waiting()
        if is_behind:
            self._catch_up()
        if self.transients.delivered:
            self._between_transactions(self.transients.deliver)

    def read_now(self, work: Callable[[Self], T]) -> T | None:
        """Do a short read with no transaction, or return None if that would mean a wait.

        It sees what a transaction would see: it is not done if one would first have to commit
        something, load the data folder, or catch up with other servers.
        """
        if not self.lock.enter_if_free():
            return None
        try:
            if self._is_closed or not self.backend.is_settled or self.graph.holds_updates():
                return None
            return work(self)
        finally:
            self.lock.__exit__()

    def take_in(self, work: Callable[[], None]) -> None:
        """Give a backend that is not durable some records, as `atomically` in a transaction does.

        There is nothing to commit, and the other steps of a transaction cost more than one record
        does. So they are done only if the work has given them something to do.
        """
        with self.lock:
            is_busy = self._is_in_transaction or self._is_in_script or self._is_catching_up
            is_short = not (is_busy or self._is_closed)
            if is_short:
                self._is_in_transaction = True
                try:
                    self.backend.atomically(work)
                finally:
                    self._is_in_transaction = False
                self.transients.wake_waiting()
                is_same = self.dataflow.changes + self.transients.opened == self._changes
                if is_same and not self.backend.catch_up(1):
                    return
        with self.transaction():
            if not is_short:
                self.backend.atomically(work)

    @contextmanager
    def script(self) -> Iterator[None]:
        """Run statements, each in a `transaction` that names it, with no other thread in between.

        Queries that they create one after the other start together. They begin to read the logs
        before the next statement of another kind, or at the end. If that takes several steps, other
        threads have their turns meanwhile.
        """
        has_claim = False  # To the catch-up, which would otherwise fall to the next thread.
        try:
            with self.lock:
                was_in_script, self._is_in_script = self._is_in_script, True
                try:
                    yield
                finally:
                    has_claim, self._is_catching_up = not self._is_catching_up, True
                    self._is_in_script = was_in_script
        finally:
            try:
                # The engine may be closed, or lack a function.
                with suppress(UsageError), self.transaction():
                    self._is_catching_up, has_claim = self._is_catching_up and not has_claim, False
            finally:
                if has_claim:
                    self._is_catching_up = False

    @abstractmethod
    def _follow_queries(self) -> None:
        """Is called before the commit of a transaction that has started or stopped a query."""

    def _read_on(self) -> bool:
        """Move the queries that are behind one step on, and say whether any could move."""
        started = thread_time()
        if has_moved := self.backend.catch_up(size := self._pace.size):
            self._pace.note(size, thread_time() - started)
        return has_moved

    def _catch_up_in_script(self, statement: sql.Statement | None) -> None:
        variables, was_catching_up = self._script_variables, self._is_catching_up
        self._is_in_script, self._is_catching_up = False, True
        try:
            for steps in count():
                self._close_group(if_awaited=False)
                with self.backend.transaction(self.functions, removes=_removes(statement)):
                    if not self._read_on():
                        return
                self.transients.wake_waiting()
                if steps:
                    self.lock.step_aside()
                if self._is_closed:
                    raise UsageError("The connection is closed.")
        finally:
            self._is_in_script, self._is_catching_up = True, was_catching_up
            self._script_variables = variables

    def _close_group(self, *, if_awaited: bool) -> None:
        """Commit what has been put off: at once, or only if it is due or somebody waits for it."""
        group = self.backend.commit_group
        if (
            group
            and group.is_open
            and (not if_awaited or group.is_due or self.transients.is_any_behind())
        ):
            group.close()

    def _catch_up(self) -> None:
        def step() -> None:
            self._is_catching_up = self._read_on()

        try:
            while self._is_catching_up and not self._is_closed:
                self._between_transactions(step)
        finally:
            self._is_catching_up = False

    def _between_transactions(self, work: Callable[[], None]) -> None:
        """Do the engine's own work in a transaction that nothing further follows."""
        with self.lock:
            if self._is_in_transaction:
                work()
            elif not self._is_closed:
                self._close_group(if_awaited=True)
                with self.backend.transaction(self.functions, removes=False):
                    work()
                self._close_group(if_awaited=True)
                self.transients.wake_waiting()


def only_defines(statement: sql.Statement | None) -> bool:
    kinds = sql.Create, sql.InsertSelect, sql.CreateType, sql.SetProperty, sql.Define
    return statement is None or isinstance(statement, kinds)


def _removes(statement: sql.Statement | None) -> bool:
    if isinstance(statement, sql.ControlQuery):
        return statement.action == "TERMINATE"
    return isinstance(statement, sql.Drop)
