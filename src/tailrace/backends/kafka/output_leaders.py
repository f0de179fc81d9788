"""An `--output` on Kafka. Any server may be given it, and one at a time writes it.

The servers that have an output form a consumer group, which picks the one. That server takes the
output's lease, and runs the same driver as a server with a data folder does.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from threading import Event, Thread
from typing import Self

from tailrace.backends.kafka.output_offsets import SharedOutputOffsets, name_of
from tailrace.connectors.kafka.groups import Member
from tailrace.connectors.protocols import Sink
from tailrace.engine.driver.retries import cause_of
from tailrace.engine.engine import Engine

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 2

# It makes the driver of one output, and takes what to tell if that has stopped for good.
NewDriver = Callable[[Callable[[Exception], None]], AbstractContextManager[object]]


class OutputLeader:
    """While it is entered, it writes its output whenever the group has picked this server."""

    def __init__(
        self, engine: Engine, offsets: SharedOutputOffsets, sink: Sink, new_driver: NewDriver
    ) -> None:
        self._engine, self._offsets, self._new_driver = engine, offsets, new_driver
        self._key, self._part = sink.key, f"output {sink.name}"
        self._fault: str | None = None
        self._stopping, self._thread = Event(), Thread(target=self._run, name="output", daemon=True)
        offsets.bound.add(sink.key)
        engine.health.watch(self._part, self.fault)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def fault(self) -> str | None:
        return self._fault

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._stand()
            except Exception as error:
                before, self._fault = self._fault, cause_of(error)
                if self._fault != before:
                    news = f"The {self._part} is down, and will be tried again. {self._fault}"
                    self._engine.log.report(news)
                self._stopping.wait(_RETRY_SECONDS)

    def _stand(self) -> None:
        """Be a member of the group, until the server stops or something fails."""
        broker, topic = self._offsets.broker, self._offsets.topic
        member = Member(broker, name_of(topic, self._key), topic)
        try:
            while not self._stopping.wait(_POLL_SECONDS):
                member.poll()
                if member.owned:
                    self._lead(member)
                elif member.has_joined:
                    self._fault = None
        finally:
            member.leave()

    def _lead(self, member: Member) -> None:
        lease, member.has_lost = self._offsets.lease(self._key), False

        def fail(error: Exception) -> None:
            lease.failure = lease.failure or error

        try:
            with self._new_driver(fail):
                try:
                    self._fault = None
                    while not (
                        lease.failure or member.has_lost or self._stopping.wait(_POLL_SECONDS)
                    ):
                        member.poll()
                finally:
                    lease.is_ending = True
        finally:
            self._engine.health.forget(self._part, but_for=self.fault)
        if lease.failure and not member.has_lost:
            raise lease.failure
