"""What the inputs from brokers share: a client that is replaced when it fails, and health."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from tailrace.factory.live.workers import Worker
from tailrace.serving import Health


class Client(Protocol):
    def fault(self) -> str | None: ...
    def close(self) -> None: ...


C = TypeVar("C", bound=Client)
T = TypeVar("T")


class BrokerInput(Generic[C]):
    """The first client is made at once, so that a wrong address is an error at the start."""

    def __init__(self, name: str, connect: Callable[[], C]) -> None:
        self._name, self._connect = name, connect
        self.client = connect()
        self._is_closed = False

    def poll(self, receive: Callable[[C], T]) -> T:
        """A client that fails may have lost messages. The broker sends them to the next one."""
        if self._is_closed:
            self.client, self._is_closed = self._connect(), False
        try:
            return receive(self.client)
        except Exception:
            self._is_closed = True
            self.client.close()
            raise

    @contextmanager
    def running(
        self, step: Callable[[], float], health: Health, finish: Callable[[], None] = lambda: None
    ) -> Iterator[None]:
        part = f"input {self._name}"
        try:
            with Worker(part, step, health):
                health.watch(part, lambda: self.client.fault())
                yield
            finish()
        finally:
            self.client.close()
