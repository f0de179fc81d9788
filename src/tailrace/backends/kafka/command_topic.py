"""The command topic must keep every command for good, or the catalog loses what they made."""

from collections.abc import Callable
from time import monotonic

from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.model.errors import DataError

_FOREVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_LOOK_EVERY_SECONDS = 10


class CommandTopic:
    """Creates the topic, or puts the retention of an existing one right. Any thread may use it."""

    def __init__(self, broker: Broker, name: str, report: Callable[[str], None]) -> None:
        self.name, self._broker, self._report = name, broker, report
        if broker.find(name) is None:
            broker.create(name, 1, _FOREVER)
        self._id = broker.describe([name])[name].id
        self._keep_forever()
        self._fault: str | None = None
        self._looked_at = monotonic()

    def check(self) -> None:
        """Raise if the topic is no longer the one that this server has read."""
        if self._broker.describe([self.name])[self.name].id != self._id:
            cause = f"Topic {self.name} was deleted and made again, so the stored catalog is lost."
            fix = "Note what SHOW STREAMS, TABLES and QUERIES give, and restart the servers."
            raise DataError(cause, fix=fix)

    def first_offset(self) -> int:
        return self._broker.starts([(self.name, 0)], 0)[self.name, 0]

    def loss(self) -> DataError:
        cause = f"The first {self.first_offset():,} commands of {self.name} have been deleted."
        fix = "The catalog cannot be read without them. To start with none, delete the topic."
        return DataError(cause, fix=fix)

    def fault(self, first_needed: int) -> str | None:
        """Return why the catalog cannot be changed, or could not be read at the next start."""
        if fault := self._broker.fault(self.name):
            return fault
        if self._fault or monotonic() - self._looked_at >= _LOOK_EVERY_SECONDS:
            self._fault, self._looked_at = None, monotonic()
            try:
                self.check()
                self._keep_forever()
                if self.first_offset() > first_needed:
                    raise self.loss()
            except DataError as error:
                self._fault = error.cause
        return self._fault

    def _keep_forever(self) -> None:
        config = self._broker.config(self.name)
        if not (wrong := {n: v for n, v in _FOREVER.items() if config.get(n, v) != v}):
            return
        found = ", ".join(f"{name}={config[name]}" for name in wrong)
        risk = f"Topic {self.name} holds the catalog, which it would lose with {found}."
        wanted = ", ".join(f"{name}={value}" for name, value in wrong.items())
        try:
            self._broker.configure(self.name, wrong)
        except KafkaFailure as failure:
            raise DataError(f"{risk} {failure.cause}", fix=f"Give it {wanted}.") from None
        self._report(f"{risk} It now has {wanted}.")
