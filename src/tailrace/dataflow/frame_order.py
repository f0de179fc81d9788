"""Reads a data frame as a file is read, for a connection whose input ends: in time order."""

from collections.abc import Iterator
from itertools import pairwise, starmap
from operator import le

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.frame_feeds import ROWS_PER_BATCH, FrameFeed
from tailrace.dataflow.own_order import is_order_wanted, with_held_rows
from tailrace.dataflow.time_order import filled_times, is_read_in_time_order, keeps_own_order
from tailrace.formats.frame_reader import FrameReader
from tailrace.formats.input_frames import Frame
from tailrace.formats.moments import with_times_beside
from tailrace.model.repeated_hour import Hours


def feed_if_unordered(dataflow: Dataflow, feed: FrameFeed) -> None:
    """Give the dataflow a whole frame, if that is out of time order and some query needs order."""
    graph, topic = dataflow.graph, feed.topic
    is_sorted = is_read_in_time_order(graph, topic)
    if not (is_sorted or (keeps_own_order(graph, topic) and is_order_wanted(graph, topic))):
        return
    times = list(_times(dataflow, topic, feed.frame))
    if all(starmap(le, pairwise(times))):
        return
    if is_sorted:
        feed.feed_chosen(dataflow, sorted(range(len(times)), key=times.__getitem__))
        feed.taken = len(times)
    else:
        for _ in with_held_rows(dataflow, [topic], _steps(dataflow, feed)):
            pass


def _steps(dataflow: Dataflow, feed: FrameFeed) -> Iterator[None]:
    while not feed.has_ended:
        feed.step(dataflow)
        yield


def _times(dataflow: Dataflow, topic: str, frame: Frame) -> Iterator[int]:
    """Yield the time by which each row is sorted."""
    layout, reader = dataflow.time_reader(topic, FrameReader)
    highest_ms = 0
    hours: Hours = {}
    for start in range(0, len(frame), ROWS_PER_BATCH):
        some = frame.slice(start, ROWS_PER_BATCH)
        batch = with_times_beside(reader.read(some, range(len(some))), layout.time_text)
        loop = dataflow.program.time_loop((layout, batch.instants))
        times = loop(batch.rows, batch.beside, hours)
        for index in sorted(bad.line for bad in batch.unreadable):
            times.insert(index, -1)
        yield from filled_times(times, highest_ms)
        highest_ms = max(highest_ms, max(times, default=0))
