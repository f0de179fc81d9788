"""Inputs with no known end, such as a pipe: each is read by a thread, and handled as it comes."""

from collections.abc import Callable, Sequence
from queue import Empty, Queue
from threading import Thread

from tailrace.model.records import Batch
from tailrace.runtime.dataflow import Dataflow
from tailrace.runtime.feeds import Feed

_MAX_WAITING_BATCHES = 16
_QUIET_SECONDS = 0.05

Arrival = tuple[Feed, Batch | Exception | None]


def follow(flow: Dataflow, feeds: Sequence[Feed], is_done: Callable[[], bool]) -> None:
    """Run until every input has ended, or `is_done`."""
    arrivals: Queue[Arrival] = Queue(_MAX_WAITING_BATCHES)
    for feed in feeds:
        Thread(target=_read, args=[feed, arrivals], daemon=True).start()
    remaining, ticks = len(feeds), flow.graph.has_idle_timeout()
    while remaining and not is_done():
        # Read before waiting: after a stall, what has queued up must come first.
        now_ms = flow.clock()
        try:
            feed, arrival = arrivals.get(timeout=_QUIET_SECONDS if ticks else None)
        except Empty:
            flow.tick(now_ms)
            continue
        if isinstance(arrival, Exception):
            raise arrival
        if arrival is None:
            remaining -= 1
        else:
            flow.feed(feed.topic, feed.input.name, feed.layout, arrival)


def _read(feed: Feed, arrivals: Queue[Arrival]) -> None:
    try:
        for batch in feed.input.batches():
            arrivals.put((feed, batch))
    except Exception as error:
        arrivals.put((feed, error))
    else:
        arrivals.put((feed, None))
