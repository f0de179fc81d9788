"""A block of columns gives back exactly what went in, and finds what a pull query asks for."""

from decimal import Decimal
from itertools import chain
from math import inf, nan
from random import Random

import pytest
from msgspec.structs import astuple, replace

from tailrace.model import types
from tailrace.model.flat_records import FlatSegment
from tailrace.model.positions import LAST, Arrival, Marker, Segment
from tailrace.model.records import Record
from tailrace.model.scans import ColumnTest, ScanRequest
from tailrace.model.sources import Column, Format, Source
from tailrace.model.windows import Window
from tailrace.state.blocks import pages, rows
from tailrace.state.blocks.columns import decode_from, plain_counts
from tailrace.state.blocks.compression import ColumnEncoder
from tailrace.state.blocks.merged import ColumnBlock, encode_columns
from tailrace.state.blocks.search import Search

MAKERS = [
    lambda r, n: None,
    lambda r, n: 7,
    lambda r, n: r.random() < 0.5,
    lambda r, n: 1_800_000_000_000 + 1000 * n + r.randrange(5),
    lambda r, n: r.randrange(-(2 ** r.choice([6, 7, 15, 31])), 2 ** r.choice([6, 7, 15, 31]) + 1),
    lambda r, n: r.choice([-(2**63), 2**63 - 1, 0]),
    lambda r, n: r.choice([2**70 + n, -(2**64)]),
    lambda r, n: round(r.gauss(0, 3), 2),
    lambda r, n: round(r.gauss(20, 3), 1) if r.random() < 0.99 else r.random(),
    lambda r, n: r.choice([0.0, -0.0]),
    lambda r, n: r.choice([nan, inf, -inf, 1.5, 1e300, 5e-324, 1e18]),
    lambda r, n: r.choice([None, n, n]),
    lambda r, n: r.choice([None, n / 4]),
    lambda r, n: r.choice([1, 1.0, True]),
    lambda r, n: r.choice(["", "é", "a\0b", None, b"\xff"]),
    lambda r, n: r.choice([Decimal("1.50"), Decimal("1.5"), None]),
    lambda r, n: r.choice([[1, None], {"a": [Decimal(2)]}, ("a", 1), {1: 2}]),
]


@pytest.mark.parametrize("seed", range(12))
def test_any_column_and_any_slice_of_it_comes_back_exactly(seed):
    random = Random(seed)
    length = random.choice([1, 2, 3, 50, 300])
    columns = [[make(random, n) for n in range(length)] for make in MAKERS * 2]
    columns += [columns[3], [float(each) for each in columns[1]], [-each for each in columns[9]]]
    encoded = ColumnEncoder().encode_all(columns)
    for place, values in enumerate(columns):
        start = random.randrange(length)
        stop = random.randint(start + 1, length)
        assert repr(list(decode_from(encoded, place))) == repr(values)
        assert repr(list(decode_from(encoded, place, start, stop))) == repr(values[start:stop])


@pytest.mark.parametrize("values", [[5], [5, 5], [3, 4, 5, 6], [3, 5, 4, 6], [0, LAST, -1]])
def test_counts_come_back_exactly(values):
    encoded = [ColumnEncoder().encode_counts([[plain_counts(values)]], 0)]
    assert list(decode_from(encoded, 0)) == values
    assert list(decode_from(encoded, 0, len(values) - 1, len(values))) == values[-1:]


def source_of(*columns, window=None):
    formats = {"key_format": Format("JSON"), "value_format": Format("JSON")}
    return Source(name="S", is_table=False, columns=columns, topic="s", window=window, **formats)


KEYS = [["a", "b", "c", "d", "é", None], [3, -1, 10, 2**40], ["a"], [None], [0.5, 1.5], [[1], [2]]]


def random_log(random, keys):
    window = random.choice([None, Window(kind="TUMBLING", size_ms=10, advance_ms=10)])
    columns = Column("V", types.DOUBLE), Column("K", types.STRING, "key")
    segments, position = {}, 0
    for number in range(random.randint(1, 20)):
        segment = Segment(Arrival(*random.sample(range(10**6), 3), random.random() < 0.5), [], [])
        for _ in range(random.randint(1, 9)):
            position += random.choice([1, 1, 1, 50])
            at = (position, *random.choice([(), (2, number), (2, 0, -1, LAST)]))
            if random.random() < 0.2:
                kind, key = random.choice([("closed", None), ("key closed", ("a", 1))])
                segment.markers.append(Marker(at, kind, random.randrange(99), key))
                continue
            values, bounds = (random.random(), random.choice(keys)), (position, position + 10)
            numbers = random.random() < 0.1, random.randrange(3), position * 2
            segment.records.append(Record(values, position, window and bounds, *numbers, at))
        segments[3 * number + 1] = segment
    return source_of(*columns, window=window), segments


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("seed", range(8))
def test_merging_keeps_every_segment_and_a_search_finds_each_key(seed, keys, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_RECORDS", 12)
    source, segments = random_log(random := Random(seed), keys)
    block = ColumnBlock(0, 0, *encode_columns(source, segments))
    found = {each.id: each.read(source) for each in block.segments_from(0)}
    assert found == segments
    edges = [(each.first, each.last) for each in block.segments_from(0)]
    assert edges == [(each.first, each.last) for each in segments.values()]

    records = [record for each in segments.values() for record in each.records]
    absent = {str: ["", "bb", "ü"], int: [-5, 4, 2**41]}.get(type(keys[0]), [])
    for wanted in [*([key] for key in keys + absent), random.choices(keys, k=2)]:
        for fields, offsets in ((6, True), (4, False)):
            request = ScanRequest(source, keys=tuple((key,) for key in wanted))
            result = chain(*Search(replace(request, wants_offsets=offsets)).in_columns(block))
            expected = [astuple(each)[:fields] for each in records if each.values[1] in wanted]
            assert [astuple(each)[:fields] for each in result] == expected

    test = ColumnTest((0,), lambda column: [value < 0.3 for value in column])
    result = chain(*Search(ScanRequest(source, test=test)).in_columns(block))
    expected = [astuple(each)[:6] for each in records if each.values[0] < 0.3]
    assert [astuple(each)[:6] for each in result] == expected


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("seed", range(6))
def test_blocks_of_rows_of_either_form_are_read_and_merged_exactly(seed, keys, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_RECORDS", 12)
    monkeypatch.setattr(rows, "FEWEST_FOR_COLUMNS", 3)
    source, segments = random_log(random := Random(seed), keys)
    source = replace(source, columns=(Column("COPY", types.STRING), *source.columns))
    for segment in segments.values():
        is_copy = random.random() < 0.8 or seed % 2
        for record in segment.records:
            copy = record.values[1 if seed % 3 else 0] if is_copy else 1
            record.values = (copy, *record.values)
    blocks = {}
    for number, each in segments.items():
        encoded = rows.encode_rows(source, FlatSegment.of(each))
        blocks[number] = rows.RowBlock(
            number, 0, each.first, each.last, len(each.records), *encoded
        )
        records = blocks[number].read(source).records
        assert [replace(own, values=tuple(own.values)) for own in records] == each.records
    parts = {number: each.read_to_merge(source) for number, each in blocks.items()}
    block = ColumnBlock(0, 0, *encode_columns(source, parts))
    assert {each.id: each.read(source) for each in block.segments_from(0)} == segments


def test_column_that_was_added_later_or_is_not_asked_for_is_null():
    old = source_of(Column("K", types.STRING, "key"), Column("V", types.INTEGER))
    new = source_of(*old.columns, Column("W", types.INTEGER))
    segment = Segment(Arrival(1, 1, 1, True), [Record(("a", 5), 1, position=(1,))], [])
    block = ColumnBlock(0, 0, *encode_columns(old, {1: segment}))
    assert block.read(old)[0].records[0].values == ("a", 5)
    assert block.read(new)[0].records[0].values == ("a", 5, None)
    [[record]] = Search(ScanRequest(new, frozenset({1, 2}))).in_columns(block)
    assert record.values == (None, 5, None)
