"""The library's `insert` of a pandas, Polars or Arrow table."""

from functools import partial
from typing import Any

from tailrace.dataflow.frame_feeds import FrameFeed
from tailrace.dataflow.frame_order import feed_if_unordered
from tailrace.engine.engine import Engine
from tailrace.engine.inserts import writable_source
from tailrace.formats.absent import absent_from_frame
from tailrace.formats.input_frames import frames_of
from tailrace.formats.objects import ObjectReader
from tailrace.model.cycles import cycles_uncollected


def insert_if_table(engine: Engine, name: str, rows: Any) -> bool:
    """Return False, and do nothing, if the rows are not a table."""
    if (frames := frames_of(rows)) is None:
        return False
    with engine.transaction():
        topic, first = writable_source(engine.catalog, name).topic, 1
    for frame in frames:
        feed = FrameFeed(frame, topic, "<insert>", first)
        while not feed.has_ended:
            with engine.transaction(), cycles_uncollected():
                writable_source(engine.catalog, name)
                if first == 1 and not feed.taken:
                    layout, _ = engine.backend.intake(topic).reader(topic, ObjectReader)
                    if message := absent_from_frame(layout.fields, frame.names):
                        engine.log.warn(message)
                engine.backend.atomically(partial(_step, engine, topic, feed, feed.taken))
        first += len(frame)
    return True


def _step(engine: Engine, topic: str, feed: FrameFeed, start: int) -> None:
    feed.taken = start  # A step that was rolled back is done again.
    dataflow = engine.backend.intake(topic)
    if dataflow.graph.bounded and not start:
        feed_if_unordered(dataflow, feed)
    if not feed.has_ended:
        feed.step(dataflow)
