"""Inputs with no known end, such as a pipe: each is read by a thread, and handled as it comes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from queue import Empty, Queue
from threading import Event, Thread
from time import monotonic
from typing import TYPE_CHECKING

from tailrace.dataflow.dataflow import Dataflow
from tailrace.driver.feeds import Feed

if TYPE_CHECKING:
    from tailrace.connectors.mqtt.source import MqttInput
    from tailrace.driver.kafka_links import KafkaInputs

_MAX_WAITING_BATCHES = 16
_QUIET_SECONDS = 0.05

Work = Callable[[], None]
Arrivals = Queue[Work | Exception | None]


def follow(
    dataflow: Dataflow,
    pipes: Sequence[Feed],
    subscriptions: Sequence[tuple[str, "MqttInput"]],
    is_done: Callable[[], bool],
    kafka: "KafkaInputs | None" = None,
) -> None:
    """Run until every input has ended, or `is_done`."""
    arrivals: Arrivals = Queue(_MAX_WAITING_BATCHES)
    readers = [_from_pipe(feed) for feed in pipes]
    readers += [_from_broker(dataflow, topic, input_, is_done) for topic, input_ in subscriptions]
    holds = [feed.input.is_behind for feed in pipes] + [each.is_behind for _, each in subscriptions]
    if kafka:
        readers.append(kafka.steps(is_done))
        holds.append(kafka.is_behind)
    for reader in readers:
        Thread(target=_read, args=[reader, arrivals], daemon=True).start()
    remaining, ticks, ticked_at = len(readers), dataflow.graph.has_idle_timeout(), monotonic()
    while remaining and not is_done():
        # Read before waiting: after a stall, what has queued up must come first.
        now_ms = dataflow.clock()
        try:
            arrival = arrivals.get(timeout=_QUIET_SECONDS)
        except Empty:
            pass
        else:
            if isinstance(arrival, Exception):
                raise arrival
            if arrival is None:
                remaining -= 1
            else:
                arrival()
        is_due = ticks and monotonic() - ticked_at >= _QUIET_SECONDS
        if is_due and arrivals.empty() and not any(is_behind() for is_behind in holds):
            dataflow.tick(now_ms)
            ticked_at = monotonic()


def _from_pipe(feed: Feed) -> Iterator[Work]:
    for batch in feed.input.batches():
        yield partial(feed.dataflow.feed, feed.topic, feed.input.name, feed.layout, batch)


def _from_broker(
    dataflow: Dataflow, topic: str, input_: "MqttInput", is_done: Callable[[], bool]
) -> Iterator[Work]:
    from tailrace.connectors.mqtt.intake import Delivery
    from tailrace.driver.deliveries import take_delivery

    def take(delivery: Delivery, taken: Event) -> None:
        take_delivery(dataflow, topic, input_.name, delivery)
        taken.set()

    for delivery in input_.deliveries(is_done):
        yield partial(take, delivery, taken := Event())
        taken.wait()


def _read(reader: Iterator[Work], arrivals: Arrivals) -> None:
    try:
        for work in reader:
            arrivals.put(work)
    except Exception as error:
        arrivals.put(error)
    else:
        arrivals.put(None)
