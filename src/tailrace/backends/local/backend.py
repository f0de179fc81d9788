"""The commit: catalog, logs, state and read positions become durable together, or not at all.

All work happens inside `transaction`. If that fails for any reason but wrong SQL, it is rolled
back and everything in memory is read again from the last commit, so the two never disagree.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tailrace.backends.local.catalog import StoredCatalog
from tailrace.backends.local.readers import Position
from tailrace.dataflow.dataflow import Clock
from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.engine.engine import system_clock
from tailrace.model.errors import SqlError, StorageError, UsageError
from tailrace.model.records import Record, Skip
from tailrace.model.sources import Source
from tailrace.model.types import STRING
from tailrace.sql.statements import ControlQuery, Drop, Statement

_MAINTAIN_EVERY_MS = 1000


class Transactions(StoredCatalog):
    def __init__(self, folder: str, clock: Clock = system_clock) -> None:
        super().__init__(folder, clock)
        self.on_commit: list[Callable[[], None]] = []  # Called after any that added to a log.
        self._is_loaded = False
        self._depth = 0
        self._skips: list[Skip] = []
        self._last_block = 0
        self._maintained_ms = -_MAINTAIN_EVERY_MS

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another, it does nothing."""
        if self._depth:
            yield
            return
        self._depth += 1
        try:
            with self.database.explained():
                if not self._is_loaded:
                    self._load()
                try:
                    yield
                except (SqlError, UsageError):
                    self.commit()
                    raise
                self.commit()
        except BaseException as error:
            if not isinstance(error, SqlError | UsageError) or self.database.sql.in_transaction:
                self._roll_back()
            raise
        finally:
            self._depth -= 1

    def clear_way(self, statement: Statement) -> str | None:
        is_terminate = isinstance(statement, ControlQuery) and statement.action == "TERMINATE"
        if self._is_loaded or not (is_terminate or isinstance(statement, Drop)):
            return None
        with suppress(UsageError), self.transaction():
            return None
        self._takes_stand_ins = True
        try:
            with self.transaction():
                return str(self.execute(statement))
        finally:
            self._takes_stand_ins = self._is_loaded = False

    def commit(self) -> None:
        if self._make_durable():
            self._announce()

    def _make_durable(self) -> bool:
        """Return False if there was nothing to write."""
        # 1. What was skipped joins its own stream. 2. Old blocks go. 3. Changed state is written.
        self._write_skips()
        if abs(self.clock() - self._maintained_ms) >= _MAINTAIN_EVERY_MS:
            self._maintain()
        self._save()
        if not self.database.sql.in_transaction:
            return False
        # 4. All of it, and the blocks that each turn has added, becomes durable at once.
        self.database.commit()
        return True

    def _announce(self) -> None:
        # 5. Only now may readers see the new blocks.
        if (last := self.logs.last_id()) != self._last_block:
            self._last_block = last
            for callback in list(self.on_commit):
                callback()

    def _attempt(self, work: Callable[[], object]) -> Exception | None:
        """Do and commit some work, or undo it and return the error. A failing disk raises."""
        log, skips = self.log, list[Skip]()
        tally, on_skip = log.tally.copy(), log.on_skip
        log.on_skip = skips.append if on_skip else None
        try:
            with self.database.explained():
                work()
                self._make_durable()
        except Exception as error:
            log.tally = tally
            if isinstance(error, StorageError):
                raise
            self._roll_back()
            self._load()
            return error
        finally:
            log.on_skip = on_skip
        # The work is safe now, so a failure from here on must not have it done again.
        if on_skip:
            for skip in skips:
                on_skip(skip)
        self._announce()
        return None

    def _load(self) -> None:
        super()._load()
        self._last_block = self.logs.last_id()
        self._write_skips()
        self._is_loaded = True

    def _roll_back(self) -> None:
        self._is_loaded = False
        self._skips.clear()
        with self.database.explained():
            self.database.sql.rollback()

    def _write_skips(self) -> None:
        source = self.catalog.sources.get(PROCESSING_LOG)
        self.log.to_stream = self._skips.append if source else None
        if source and self._skips:
            self.put(PROCESSING_LOG, skip_records(source, self._skips, self.clock()), None)
        # What the log's own readers skip is not written to it, or there would be no end.
        self._skips.clear()

    def _readers_in_flight(self) -> list[tuple[Position, bool]]:
        """Return where push queries are, and whether retention has to wait for each."""
        return []

    def _maintain(self) -> None:
        self._maintained_ms = self.clock()
        readers = [*((each, True) for each in self.positions.values()), *self._readers_in_flight()]
        for log in list(self.topics.values()):
            # Any push query gets the time to read what is being committed.
            pins = [(at.blocks[log.id], waits) for at, waits in readers if log.id in at.blocks]
            pins.append((self._last_block, True))
            log.cut(min(block for block, waits in pins if waits))
            log.compact(min(block for block, _ in pins))
            if log.node is None and not log.count:
                self._delete_log(log)


def skip_records(source: Source, skips: list[Skip], now_ms: int) -> list[Record]:
    """Return entries of the processing log as records of its stream."""
    names = [each.name.lower() if each.type == STRING else "" for each in source.columns]
    return [Record([getattr(skip, name, None) for name in names], now_ms) for skip in skips]
