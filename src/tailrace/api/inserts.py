"""The library's `insert`."""

from collections.abc import Iterator
from functools import partial
from time import thread_time
from typing import Any

from tailrace.dataflow.frame_feeds import FrameFeed
from tailrace.engine.engine import Engine
from tailrace.engine.inserts import writable_source
from tailrace.formats.absent import absent_from_frame
from tailrace.formats.frames import Row, to_rows
from tailrace.formats.input_frames import Frame, frames_of
from tailrace.formats.json_lines import JsonReader
from tailrace.formats.objects import ObjectReader
from tailrace.model.cycles import cycles_uncollected


def insert(engine: Engine, name: str, rows: Any) -> None:
    if type(rows) is dict and not engine.backend.is_durable:
        engine.take_in(partial(_feed_one, engine, name, rows))
        return
    if not isinstance(rows, dict | list | bytes) and (frames := frames_of(rows)) is not None:
        _insert_frames(engine, name, frames)
        return
    first = 1
    chunks: Iterator[list[Row] | bytes]
    chunks = _blocks_of_lines(engine, name, rows) if isinstance(rows, bytes) else to_rows(rows)
    chunk = next(chunks, None)
    while True:  # Each chunk is a transaction, so that other threads have turns in between.
        with engine.transaction():
            topic = writable_source(engine.catalog, name).topic
            if chunk is None:
                return
            engine.backend.atomically(partial(_feed, engine, topic, chunk, first))
        first += chunk.count(b"\n") if isinstance(chunk, bytes) else len(chunk)
        if (chunk := next(chunks, None)) is None:
            return


def _insert_frames(engine: Engine, name: str, frames: Iterator[Frame]) -> None:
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


def _step(engine: Engine, topic: str, feed: FrameFeed, start: int) -> None:
    feed.taken = start  # A step that was rolled back is done again.
    feed.step(engine.backend.intake(topic))


def _blocks_of_lines(engine: Engine, name: str, lines: bytes) -> Iterator[bytes]:
    start, pace = 0, engine.pace_of_lines(name)
    while start < len(lines):
        end, started = lines.find(b"\n", start + pace.size) + 1 or len(lines), thread_time()
        yield lines[start:end]
        pace.note(end - start, thread_time() - started)
        start = end


def _feed_one(engine: Engine, name: str, row: Row) -> None:
    topic = writable_source(engine.catalog, name).topic
    dataflow = engine.backend.intake(topic)
    layout, reader = dataflow.reader(topic, ObjectReader)
    dataflow.feed_piece(topic, "<insert>", layout, reader.read_one(row))


def _feed(engine: Engine, topic: str, chunk: list[Row] | bytes, first: int) -> None:
    kind: Any = JsonReader if isinstance(chunk, bytes) else ObjectReader
    dataflow = engine.backend.intake(topic)
    layout, reader = dataflow.reader(topic, kind)
    dataflow.feed(topic, "<insert>", layout, reader.read(chunk, first))
