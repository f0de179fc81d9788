from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import IntEnum, StrEnum
from types import MappingProxyType

import pytest
from msgspec.structs import astuple

from tailrace.formats.frame_reader import FrameReader
from tailrace.formats.frames import Rows, to_rows
from tailrace.formats.input_frames import frames_of
from tailrace.formats.objects import ObjectReader
from tailrace.model import types as t
from tailrace.model.errors import UsageError
from tailrace.model.records import Field
from tailrace.model.sources import Column

TYPED = [
    (t.BOOLEAN, True),
    (t.INTEGER, 1),
    (t.BIGINT, 2**62 + 1),
    (t.DOUBLE, 0.5),
    (t.STRING, "é"),
    (t.BYTES, b"\x00"),
    (t.DecimalType(4, 2), Decimal("1.50")),
    (t.TIMESTAMP, 1_772_445_600_123),
    (t.DATE, 20_000),
    (t.TIME, 1_500),
    (t.ArrayType(t.TIMESTAMP), [1, None]),
    (t.MapType(t.STRING, t.INTEGER), {"k": 1}),
    (t.StructType((("X", t.DATE),)), {"X": 3}),
]
COLUMNS = [Column(f"C{index}", type_) for index, (type_, _) in enumerate(TYPED)]
LIBRARIES = {"pandas": Rows.to_pandas, "polars": Rows.to_polars, "pyarrow": Rows.to_arrow}


def read_value(type_, value):
    batch = ObjectReader([Field("A", type_)]).read([{"A": value}], 1)
    return batch.rows[0].c0 if batch.rows else batch.unreadable[0].message


@pytest.mark.parametrize(
    ("type_", "given", "value"),
    [
        (t.TIMESTAMP, datetime(1970, 1, 1, 0, 0, 1), 1000),
        (t.BIGINT, datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC), 1000),
        (t.DATE, date(1970, 1, 3), 2),
        (t.TIME, time(0, 0, 2), 2000),
        (t.DecimalType(3, 2), 0.1, Decimal("0.10")),
        (t.DOUBLE, Decimal("0.5"), 0.5),
        (t.BYTES, bytearray(b"a"), b"a"),
        (t.ArrayType(t.INTEGER), (1, 2), [1, 2]),
        (t.INTEGER, float("nan"), None),
        (t.INTEGER, IntEnum("Level", "LOW").LOW, 1),
        (t.STRING, StrEnum("State", "on").on, "on"),
        (t.INTEGER, True, "Column A: expected INTEGER, but found true."),
    ],
)
def test_python_value_is_coerced(type_, given, value):
    assert repr(read_value(type_, given)) == repr(value)


def test_numpy_and_pandas_values_become_plain_ones():
    numpy, pandas = pytest.importorskip("numpy"), pytest.importorskip("pandas")
    for type_, given, value in [
        (t.INTEGER, numpy.int64(3), 3),
        (t.DOUBLE, numpy.float64(0.5), 0.5),
        (t.BOOLEAN, numpy.True_, True),
        (t.STRING, numpy.str_("a"), "a"),
        (t.TIMESTAMP, numpy.datetime64("1970-01-01T00:00:01", "ns"), 1000),
        (t.ArrayType(t.DOUBLE), numpy.array([1, 2]), [1.0, 2.0]),
        (t.TIMESTAMP, pandas.NaT, None),
        (t.STRING, pandas.NA, None),
    ]:
        assert repr(read_value(type_, given)) == repr(value)


def test_missing_time_from_pandas_is_null_in_an_instant_field():
    pandas = pytest.importorskip("pandas")
    reader = ObjectReader([Field("AT", t.STRING, instant=True)])
    for _ in range(3):
        reader.read([{"AT": pandas.Timestamp("2026-03-02")}], 1)
    batch = reader.read([{"AT": pandas.NaT}], 1)
    assert (batch.rows[0].c0, batch.instants) == (None, None)


def test_later_change_to_the_callers_list_does_not_reach_the_row():
    given = {"k": [1]}
    value = read_value(t.MapType(t.STRING, t.ArrayType(t.INTEGER)), given)
    given["k"].append(2)
    assert value == {"k": [1]}


def test_dict_or_iterable_becomes_chunks():
    assert list(to_rows({"a": 1})) == [[{"a": 1}]]
    chunks = list(to_rows({"a": n} for n in range(10_000)))
    assert len(chunks) > 1
    assert [row["a"] for chunk in chunks for row in chunk] == list(range(10_000))
    with pytest.raises(UsageError, match="from str"):
        to_rows("a.csv")


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_type_survives_a_table(library):
    pytest.importorskip(library)
    rows = [{c.name: value for c, (_, value) in zip(COLUMNS, TYPED, strict=True)}, {}]
    [frame] = frames_of(LIBRARIES[library](Rows(rows, COLUMNS)))
    fields = [Field(c.name, c.type) for c in COLUMNS]
    for field, (_, value) in zip(fields, TYPED, strict=True):
        assert [row.c0 for row in FrameReader([field]).read(frame, [1, 2]).rows] == [value, None]
    batch = FrameReader(fields).read(frame, [1, 2])
    assert batch.unreadable in ([], ())
    back = [[getattr(row, c.name.lower()) for c in COLUMNS] for row in batch.rows]
    assert back == [[value for _, value in TYPED], [None] * len(TYPED)]


@pytest.mark.parametrize("library", LIBRARIES)
def test_empty_table_has_the_types_of_a_full_one(library):
    pytest.importorskip(library)
    row = {c.name: value for c, (_, value) in zip(COLUMNS, TYPED, strict=True)}
    empty, full = (LIBRARIES[library](Rows(rows, COLUMNS)) for rows in ([], [row]))
    described = "dtypes" if library == "pandas" else "schema"
    assert str(getattr(empty, described)) == str(getattr(full, described))


def test_named_pandas_index_is_a_column():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"ts": [5], "v": [float("nan")]}).set_index("ts")
    assert [each.dicts() for each in frames_of(frame)] == [[{"ts": 5, "v": None}]]


def test_row_does_not_hold_a_value_that_is_not_read():
    reader = ObjectReader([Field("A", t.INTEGER), Field("B", t.INTEGER)])
    rows = reader.read([{"a": 1, "other": [2]}] * 100, 1).rows
    assert {value for row in rows for value in astuple(row)} == {1, None}


def test_mapping_that_is_no_dict_may_change_case_too():
    inner = t.StructType((("X", t.INTEGER), ("Y", t.INTEGER)))
    reader = ObjectReader([Field("A", t.INTEGER), Field("S", inner)])
    reader.read([{"s": {"x": 1}}] * 100, 1)
    rows = reader.read([MappingProxyType({"A": 1}), {"s": MappingProxyType({"X": 2})}], 1).rows
    assert (rows[0].c0, rows[1].c1) == (1, {"X": 2, "Y": None})


def test_optional_field_is_read_in_a_spelling_not_seen_before():
    reader = ObjectReader([Field("A", t.INTEGER), Field("ROWTIME", t.BIGINT, optional=True)])
    reader.read([{"a": 1, "other": 2}] * 100, 1)
    assert reader.read([{"a": 1, "other": 2, "rowTime": 7}], 1).rows[0].c1 == 7
