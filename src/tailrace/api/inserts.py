"""The library's `insert`."""

from functools import partial
from time import thread_time
from typing import Any

from tailrace.engine.engine import Engine
from tailrace.engine.inserts import writable_source
from tailrace.engine.turns import LineStep
from tailrace.formats.frames import Row, to_rows
from tailrace.formats.json_lines import JsonReader
from tailrace.formats.objects import ObjectReader


def insert(engine: Engine, name: str, rows: Any) -> None:
    row = rows[0] if type(rows) is list and len(rows) == 1 else rows
    if type(row) is dict and not engine.backend.is_durable:
        engine.take_in(partial(_feed_one, engine, name, row))
        return
    if not isinstance(rows, dict | list | bytes):
        from tailrace.api import frame_inserts  # A program that inserts no table starts sooner.

        if frame_inserts.insert_if_table(engine, name, rows):
            return
    if isinstance(rows, bytes):
        _insert_lines(engine, name, rows)
        return
    first, chunks = 1, to_rows(rows)
    chunk = next(chunks, None)
    while True:  # Each chunk is a transaction, so that other threads have turns in between.
        with engine.transaction():
            topic = writable_source(engine.catalog, name).topic
            if chunk is None:
                return
            engine.backend.atomically(partial(_feed, engine, topic, ObjectReader, chunk, first))
        first += len(chunk)
        if (chunk := next(chunks, None)) is None:
            return


def _insert_lines(engine: Engine, name: str, lines: bytes) -> None:
    start, first = 0, 1
    while True:
        with engine.transaction():
            source, started = writable_source(engine.catalog, name), thread_time()
            pace = engine.pace_of_lines(source.name)
            end = lines.find(b"\n", start + pace.size) + 1 or len(lines)
            step = LineStep(lines[start:end], engine.lock)
            engine.backend.atomically(partial(_feed_lines, engine, source.topic, step, first))
            pace.note(len(taken := step.taken), thread_time() - started)
        start, first = start + len(taken), first + taken.count(b"\n")
        if start == len(lines):
            return


def _feed_lines(engine: Engine, topic: str, step: LineStep, first: int) -> None:
    for lines in step:
        _feed(engine, topic, JsonReader, lines, first)
        first += lines.count(b"\n")


def _feed_one(engine: Engine, name: str, row: Row) -> None:
    topic = writable_source(engine.catalog, name).topic
    dataflow = engine.backend.intake(topic)
    layout, reader = dataflow.reader(topic, ObjectReader)
    dataflow.feed_piece(topic, "<insert>", layout, reader.read_one(row))


def _feed(engine: Engine, topic: str, kind: Any, chunk: list[Row] | bytes, first: int) -> None:
    dataflow = engine.backend.intake(topic)
    layout, reader = dataflow.reader(topic, kind)
    dataflow.feed(topic, "<insert>", layout, reader.read(chunk, first))
