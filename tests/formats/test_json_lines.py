import json
import random
from datetime import datetime
from decimal import Decimal

import pytest
from msgspec import Struct

from tailrace.formats.coercion import explain, row_coercer
from tailrace.formats.json_lines import JsonReader
from tailrace.formats.json_values import parse_json
from tailrace.formats.non_finite import clean_row
from tailrace.formats.objects import ObjectReader
from tailrace.model import types as t
from tailrace.model.instants import epoch_ms, parse_iso
from tailrace.model.records import Field

POINT = t.StructType((("X", t.INTEGER), ("Y", t.DOUBLE)))
PRICE = t.DecimalType(5, 2)
FIELDS = (
    Field("ID", t.INTEGER),
    Field("AT", t.STRING, instant=True),
    Field("V", t.DOUBLE),
    Field("NAME", t.STRING),
    Field("PRICE", PRICE),
    Field("PATH", t.ArrayType(POINT)),
    Field("TAGS", t.MapType(t.STRING, t.BIGINT)),
    Field("POS", POINT, children=(Field("X", t.INTEGER),)),
    Field("$deleted", t.BOOLEAN, optional=True),
    Field("ROWTIME", t.BIGINT, optional=True),
)
USUAL = {
    "id": 1,
    "at": "2026-03-02T10:00:00.250",
    "v": 2.5,
    "name": "press",
    "price": 1.5,
    "path": [{"x": 1, "y": 2}, None],
    "tags": {"a": 1},
    "pos": {"x": 3, "y": 4},
}
ODD_VALUES = [
    *(None, True, 7, -0.0, 7.9, 2**31, 2**63, 10**400, 1.005, float("nan"), "7", "x", "", "é"),
    *("2026-03-02T10:00:00Z", "2026-03-02 10:00:00.9999996", [], {}, {"X": "5"}, {"a": "1"}),
    [{"X": 1}],
]


def plain(row, fields):
    values = []
    for index, field in enumerate(fields):
        value = getattr(row, f"c{index}")
        if isinstance(value, Struct):
            value = plain(value, field.children)
        elif field.instant and isinstance(value, datetime):
            value = epoch_ms(value)
        elif field.instant and str(value).startswith("2026"):
            value = parse_iso(value)
        values.append(value)
    return values


def outcomes(batch, fields):
    found = {entry.line: entry.message for entry in batch.unreadable}
    for index, row in enumerate(batch.rows):
        found[batch.origin(index)[0]] = repr(plain(row, fields))
    return found


def mutated(rng, record):
    record = dict(record)
    name = rng.choice(list(record))
    match rng.randrange(6):
        case 0:
            record[rng.choice([name.upper(), name.title()])] = record.pop(name)
        case 1:
            del record[name]
        case 2:
            record[rng.choice(["extra", 'a"b', "$deleted", "rowtime", "ID"])] = rng.choice(
                [5, True]
            )
        case _:
            record[name] = rng.choice(ODD_VALUES)
    return record


def random_records(rng):
    usual = USUAL
    for _ in range(6):
        usual = rng.choice([USUAL, mutated(rng, usual)])
        odds = rng.choice([0, 0.02, 0.5])
        yield from (mutated(rng, usual) if rng.random() < odds else usual for _ in range(120))


def damaged(rng, line):
    cut = rng.randrange(len(line))
    broken = [line[:cut], line[:cut] + b"\n" + line[cut:], line[:cut] + b"\xff" + line[cut:]]
    return rng.choice([*broken, b"", b"null", line + line, line + b"," + line, line + b"\r"])


def generally(items, parse):
    coerce, expected = row_coercer(FIELDS), {}
    for number, item in enumerate(items, 1):
        try:
            if item != b"":
                clean_row(row := coerce(parse(item)), FIELDS)
                expected[number] = repr(plain(row, FIELDS))
        except ValueError as error:
            expected[number] = explain(error)
    return expected


def in_random_cuts(rng, items, read):
    found, start = {}, 0
    while start < len(items):
        end = start + rng.choice([1, 5, 40, 200])
        batch = read(items[start:end], start + 1)
        assert all(isinstance(row.c1, datetime) == bool(batch.instants) for row in batch.rows)
        found |= outcomes(batch, FIELDS)
        start = end
    return found


@pytest.mark.parametrize("seed", range(30))
def test_any_cut_of_any_lines_reads_as_the_general_path_does(seed):
    rng = random.Random(seed)
    lines = [json.dumps(record).encode() for record in random_records(rng)]
    lines = b"\n".join(damaged(rng, x) if rng.random() < 0.01 else x for x in lines).split(b"\n")
    reader = JsonReader(FIELDS)
    found = in_random_cuts(rng, lines, lambda part, at: reader.read(b"\n".join([*part, b""]), at))
    assert found == generally([line.rstrip() for line in lines], parse_json)


@pytest.mark.parametrize("seed", range(30))
def test_any_cut_of_any_dicts_reads_as_the_general_path_does(seed):
    rng = random.Random(seed)
    records = list(random_records(rng))
    found = in_random_cuts(rng, records, ObjectReader(FIELDS).read)
    assert found == generally(records, lambda record: record)


def warmed(fields, line):
    reader = JsonReader(fields)
    for _ in range(3):
        reader.read((line + b"\n") * 200, 1)
    return reader


def read_value(type_, text):
    batch = JsonReader([Field("A", type_)]).read(b'{"a":%b}' % text, 1)
    return batch.rows[0].c0 if batch.rows else batch.unreadable[0].message


@pytest.mark.parametrize(
    ("type_", "text", "value"),
    [
        (t.INTEGER, b'"42"', 42),
        (t.INTEGER, b"-7.0", -7),
        (t.INTEGER, b"-7.9", "Column A: expected INTEGER, but found -7.9."),
        (t.BIGINT, b"9007199254740993.0", 9007199254740993),
        (t.DOUBLE, b'"-Infinity"', None),
        (t.DOUBLE, b"1e999", None),
        (t.INTEGER, b"NaN", None),
        (t.STRING, b"1.10", "1.10"),
        (t.STRING, b'{"k": [true, 2.50]}', '{"k":[true,2.50]}'),
        (PRICE, b"1.5", Decimal("1.50")),
        (PRICE, b'"-0.000"', Decimal("0.00")),
        (t.DecimalType(40, 2), b"1" * 38, Decimal("1" * 38 + ".00")),
        (t.BYTES, b'"aGk="', b"hi"),
        (t.TIMESTAMP, b'"1970-01-01T01:00:01+01:00"', 1000),
        (t.DATE, b'"1970-01-03"', 2),
        (t.TIME, b'"00:01:00.5"', 60_500),
        (POINT, b'{"y": 1, "z": 2}', {"X": None, "Y": 1.0}),
    ],
)
def test_value_is_coerced_to_its_column(type_, text, value):
    assert repr(read_value(type_, text)) == repr(value)


@pytest.mark.parametrize(
    ("type_", "text", "message"),
    [
        (t.INTEGER, b"2147483648", "Column A: 2147483648 is out of range for INTEGER."),
        (t.BIGINT, b"1e999999999", "out of range"),
        (t.BIGINT, b"9" * 5000, "Column A"),
        (t.DOUBLE, b'"NaNa"', 'Column A: expected DOUBLE, but found "NaNa".'),
        (t.BOOLEAN, b'"true"', "expected BOOLEAN"),
        (PRICE, b"1.005", "more decimal places"),
        (PRICE, b"1000", "out of range"),
        (t.STRING, b'"\xff"', "Column A: the text is not valid UTF-8"),
        (t.ArrayType(POINT), b'[{}, {"x": "no"}]', "Column A[2]->X: expected INTEGER"),
        (t.STRING, b"[" * 100_000 + b"]" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_line_names_column_and_cause(type_, text, message):
    assert message in read_value(type_, text)


@pytest.mark.parametrize("text", [b"NaN", b'"\xff"', b"9" * 5000], ids=["nan", "latin", "huge"])
def test_column_that_is_not_read_is_not_validated(text):
    batch = JsonReader([Field("A", t.INTEGER)]).read(b'{"a":"1","b":%b}' % text, 1)
    assert [row.c0 for row in batch.rows] == [1]


@pytest.mark.parametrize("usual", [b'{"id":1,"v":2}', b'{"id":1}', b'{"id":1,"v":2,"more":3}'])
def test_field_that_changes_case_is_never_null(usual):
    reader = warmed([Field("ID", t.INTEGER), Field("V", t.INTEGER)], usual)
    assert [row.c1 for row in reader.read(b'{"id":1,"V":5}\n', 1).rows] == [5]


def test_shared_line_does_not_make_up_for_a_split_one():
    reader = warmed([Field("A", t.INTEGER)], b'{"a":1}')
    batch = reader.read(b'{"a":1}{"a":2}\n{"a":\n3}\n{"a":4}\n', 1)
    assert [entry.line for entry in batch.unreadable] == [1, 2, 3]
    assert batch.origin(0) == (4, '{"a":4}')


def test_instants_are_datetimes_only_while_all_are_alike():
    line = b'{"p":{"at":"2026-03-02T10:00:00Z"}}'
    inner = (Field("AT", t.STRING, instant=True),)
    reader = warmed([Field("P", t.StructType((("AT", t.STRING),)), children=inner)], line)
    assert reader.read(line + b"\n", 1).instants == "aware"
    mixed = reader.read(line + b'\n{"p":null}\n', 1)
    assert (mixed.instants, mixed.rows[0].c0.c0) == (None, "2026-03-02T10:00:00Z")
