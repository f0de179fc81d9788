"""NaN and infinity in input are NULL, and are logged, whichever way they come in."""

import json
import random
import struct
from decimal import Decimal
from math import inf, nan

import pandas
import polars
import pyarrow
import pytest

import tailrace
from tailrace.formats.json_lines import JsonReader
from tailrace.formats.messages import MessageCodec
from tailrace.formats.objects import ObjectReader
from tailrace.model.records import Field, Message
from tailrace.model.types import DOUBLE, INTEGER, ArrayType, DecimalType

SOURCE = """CREATE STREAM s (id INT, v DOUBLE, n BIGINT, d DECIMAL(4, 1), xs ARRAY<DOUBLE>,
  m MAP<STRING, DOUBLE>, p STRUCT<f DOUBLE, g INT>) WITH (kafka_topic='s', value_format='JSON');"""


@pytest.fixture(params=["memory", "folder"])
def db(request, tmp_path):
    with tailrace.connect(tmp_path if request.param == "folder" else None) as db:
        db.execute(SOURCE)
        yield db


def messages(db):
    return [entry.message for entry in db.log]


@pytest.mark.parametrize("odd", [nan, inf, -inf, "NaN", "-Infinity", " inf", Decimal("NaN")])
def test_a_record_goes_on_with_null_in_a_column_of_any_numeric_type(db, odd):
    results = db.subscribe("SELECT id, v, n, d, xs, m, p->f, p->g FROM s EMIT CHANGES")
    nested = {"xs": [1, odd], "m": {"k": odd}, "p": {"f": odd, "g": 2}}
    db.insert("s", {"id": 1, "v": odd, "n": odd, "d": odd, **nested})
    [row] = results.poll()
    assert list(row.values()) == [1, None, None, None, [1, None], {"k": None}, None, 2]
    columns = [message.split(":")[0].removeprefix("Column ") for message in messages(db)]
    assert sorted(columns) == ["D", 'M["k"]', "N", "P->F", "V", "XS[2]"]
    assert db.skipped == {"bad": 6}


@pytest.mark.parametrize(
    ("make", "logged"), [(pandas.DataFrame, 1), (polars.DataFrame, 2), (pyarrow.table, 2)]
)
@pytest.mark.filterwarnings("ignore:No record of the data frame")
def test_only_in_a_pandas_frame_is_nan_the_missing_value(db, make, logged):
    results = db.subscribe("SELECT v FROM s EMIT CHANGES")
    db.insert("s", make({"v": [1.0, nan, inf]}))
    assert [row["V"] for row in results.poll()] == [1, None, None]
    assert len(messages(db)) == logged


def test_values_and_parameters_are_input(db):
    results = db.subscribe("SELECT v, n, d, xs FROM s EMIT CHANGES")
    insert = "INSERT INTO s (v, n, d, xs) VALUES (?, ?, ?, ?), (SQRT(-1), 1, 1, ARRAY[1e0 / 0]);"
    db.execute(insert, [nan, inf, Decimal("NaN"), [2.0, -inf]])
    rows = [list(row.values()) for row in results.poll()]
    assert rows == [[None, None, None, [2, None]], [None, 1, 1, [None]]]
    assert messages(db)[0] == "Column V: NaN is read as NULL."
    assert db.skipped == {"bad": 6}


def test_a_computed_nan_stays_in_a_derived_stream_and_is_input_to_a_declared_one(db):
    db.execute("""
        CREATE STREAM roots AS SELECT SQRT(v) AS r, ARRAY[SQRT(v)] AS rs FROM s;
        CREATE STREAM alias (r DOUBLE) WITH (kafka_topic='ROOTS', value_format='JSON');
        CREATE STREAM merged (r DOUBLE, rs ARRAY<DOUBLE>) WITH (kafka_topic='m', format='JSON');
        INSERT INTO merged SELECT * FROM roots;
    """)
    results = [
        db.subscribe(f"SELECT * FROM {s} EMIT CHANGES") for s in ("roots", "alias", "merged")
    ]
    db.insert("s", {"v": -1})
    expected = [[{"R": nan, "RS": [nan]}], [{"R": None}], [{"R": None, "RS": [None]}]]
    assert repr([list(each.poll()) for each in results]) == repr(expected)
    assert db.skipped == {"bad": 3}


def test_a_long_array_gives_a_bounded_number_of_entries(db):
    results = db.subscribe("SELECT xs FROM s EMIT CHANGES")
    db.insert("s", {"xs": [nan] * 5000})
    assert results.poll() == [{"XS": [None] * 5000}]
    assert db.skipped == {"bad": 100}


@pytest.mark.parametrize(
    ("format_", "payload"),
    [
        ("JSON", b'{"v": NaN}'),
        ("JSON", b'{"v": -1e999}'),
        ("JSON", b'{"v": 1%b}' % (b"0" * 400)),
        ("DELIMITED", b"Infinity"),
        ("KAFKA", struct.pack(">d", nan)),
    ],
)
def test_a_message_of_each_format_gives_null(format_, payload):
    with tailrace.connect() as db:
        db.execute(f"CREATE STREAM s (v DOUBLE) WITH (kafka_topic='s', value_format='{format_}');")
        codec, logged = MessageCodec(db.engine.catalog.sources["S"]), []
    assert codec.decode(Message(None, payload, 0), logged.append).values == [None]
    assert len(logged) == 1


@pytest.mark.parametrize("quoted", [False, True])
@pytest.mark.parametrize("kind", [JsonReader, ObjectReader])
def test_no_decoder_that_a_reader_fits_to_its_data_lets_one_through(kind, quoted):
    rng = random.Random(1)
    types = {"V": DOUBLE, "N": INTEGER, "D": DecimalType(4, 1), "XS": ArrayType(DOUBLE)}
    reader = kind([Field(*each) for each in types.items()])
    for share in [0, 0, 0.01, 0, 0.3, 0, 0.01]:
        numbers = [
            [rng.choice([nan, inf, -inf]) if rng.random() < share else 3 for _ in types]
            for _ in range(100)
        ]
        written = [list(map(str, row)) for row in numbers] if quoted else numbers
        objects = [{"v": v, "n": n, "d": d, "xs": [x]} for v, n, d, x in written]
        lines = "".join(f"{json.dumps(each)}\n" for each in objects).encode()
        batch = reader.read(lines if kind is JsonReader else objects, 1)
        expected = [[3 if number == 3 else None for number in row] for row in numbers]
        assert [[row.c0, row.c1, row.c2, *row.c3] for row in batch.rows] == expected
        counts = {index: row.count(None) for index, row in enumerate(expected) if None in row}
        assert {index: len(each) for index, each in batch.nulled.items()} == counts
