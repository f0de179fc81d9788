from decimal import Decimal

import pytest

from tailrace.formats.messages import MessageCodec
from tailrace.model import types as t
from tailrace.model.records import Message, Record
from tailrace.model.sources import Column, Format, Source

JSON, KAFKA, DELIMITED = Format("JSON"), Format("KAFKA"), Format("DELIMITED")


def codec(columns, value_format=JSON, key_format=KAFKA, rekeyed=False, derived=False):
    return MessageCodec(
        Source(
            name="S",
            is_table=False,
            columns=tuple(columns),
            topic="s",
            key_format=key_format,
            value_format=value_format,
            derived=derived,
        ),
        rekeyed=rekeyed,
    )


@pytest.mark.parametrize(
    ("format_", "types", "values", "payload"),
    [
        (
            JSON,
            [t.DecimalType(9, 8), t.BYTES],
            [Decimal("0E-8"), b"a"],
            b'{"A":0.00000000,"B":"YQ=="}',
        ),
        (JSON, [t.DOUBLE, t.STRING], [float("inf"), None], b'{"A":"Infinity","B":null}'),
        (Format("JSON", wrapped=False), [t.ArrayType(t.DATE)], [[3, None]], b"[3,null]"),
        (KAFKA, [t.INTEGER], [-2], b"\xff\xff\xff\xfe"),
        (KAFKA, [t.DOUBLE], [2.0], b"\x40" + bytes(7)),
        (KAFKA, [t.STRING], [""], b""),
        (DELIMITED, [t.INTEGER, t.INTEGER], [-4, -4], b'"-4",-4'),
        (DELIMITED, [t.DOUBLE, t.BOOLEAN], [2.5e7, None], b"2.5E7,"),
        (Format("DELIMITED", "|"), [t.STRING, t.STRING], ["a,b", 'c|"\n'], b'a,b|"c|""\n"'),
    ],
)
def test_value_is_written_and_read_back(format_, types, values, payload):
    messages = codec(map(Column, "AB", types), format_, derived=True)
    assert messages.encode(Record(values, 5)) == Message(None, payload, 5)
    assert messages.decode(Message(None, payload, 5)) == Record(values, 5)


def test_one_key_column_is_bare_and_several_are_an_object():
    columns = [Column("K", t.INTEGER, "key"), Column("V", t.INTEGER), Column("L", t.STRING, "key")]
    assert codec(columns[:2], key_format=JSON).encode(Record([1, 2], 0)).key == b"1"
    assert codec(columns, key_format=JSON).encode(Record([1, 2, "x"], 0)).key == b'{"K":1,"L":"x"}'


def test_null_value_is_a_deletion_that_keeps_key_and_headers():
    columns = [
        Column("K", t.STRING, "key"),
        Column("V", t.INTEGER),
        Column("H", t.BYTES, "header", "h"),
    ]
    message = Message(b"k", None, 1, (0, 9), [("h", b"old"), ("h", b"new")])
    record = codec(columns).decode(message)
    assert record == Record(["k", None, b"new"], 1, (0, 9), deleted=True)
    assert codec(columns).encode(record).value is None


@pytest.mark.parametrize(
    ("format_", "payload", "cause"),
    [
        (KAFKA, b"123", "has 4 bytes, not 3"),
        (DELIMITED, b"1,2", "Expected 1 fields, but found 2"),
        (DELIMITED, b"x", "Column A: expected INTEGER"),
        (JSON, b"[1]", "Expected an object"),
        (JSON, b'{"a":', "Not valid JSON"),
    ],
)
def test_payload_that_does_not_fit_names_the_cause(format_, payload, cause):
    with pytest.raises(ValueError, match=cause):
        codec([Column("A", t.INTEGER)], format_).decode(Message(None, payload, 0))


def test_key_of_nulls_is_written_only_if_partition_by_made_it():
    columns = [Column("K", t.INTEGER, "key"), Column("L", t.STRING, "key"), Column("V", t.INTEGER)]
    record = Record([None, None, 1], 0)
    assert codec(columns, key_format=JSON).encode(record).key is None
    assert codec(columns, JSON, JSON, rekeyed=True).encode(record).key == b'{"K":null,"L":null}'


@pytest.mark.parametrize("role", ["key", "value"])
@pytest.mark.parametrize(
    ("format_", "payload"),
    [
        (KAFKA, b"caf\xe9"),
        (DELIMITED, b"caf\xe9"),
        (DELIMITED, b'"caf\xe9"'),
        (Format("JSON", wrapped=False), b'"caf\xe9"'),
    ],
)
def test_text_that_is_not_utf8_is_refused(role, format_, payload):
    message = Message(payload, None, 0) if role == "key" else Message(None, payload, 0)
    with pytest.raises(ValueError, match="Column A: the text is not valid UTF-8"):
        codec([Column("A", t.STRING, role)], format_, format_).decode(message)
