import json
from decimal import Decimal
from math import inf, nan

from tailrace.model.text import text_writer
from tailrace.model.types import DATE, DOUBLE, TIME, TIMESTAMP, ArrayType, DecimalType
from tailrace.server.rows import RowEncoder


def test_a_column_of_times_is_written_as_each_time_would_be():
    moments = [0, -1, 1_772_446_500_250, 253_402_300_800_000, -62_167_219_200_001, 60_000]
    for type_, values in (TIMESTAMP, moments), (DATE, [0, -1, 2_932_897]), (TIME, [0, 1, 61_000]):
        rows = [(it, [it], 1.5) for it in [*values, None]]
        lines = RowEncoder((type_, ArrayType(type_), DOUBLE)).lines(rows).splitlines()
        texts = [*map(text_writer(type_), values), None]
        assert list(map(json.loads, lines)) == [[it, [it], 1.5] for it in texts]


def test_a_null_is_told_from_a_number_that_is_not_finite():
    encoder = RowEncoder((DATE, DOUBLE, ArrayType(DOUBLE)))
    assert encoder.lines([(0, None, [])]) == b'["1970-01-01",null,[]]\n'
    assert encoder.lines([(0, nan, [])]) == b'["1970-01-01","NaN",[]]\n'
    assert encoder.lines([(None, 1.0, [-inf])]) == b'[null,1.0,["-Infinity"]]\n'


def test_a_decimal_beside_a_time_has_no_exponent():
    encoder = RowEncoder((DATE, DecimalType(9, 8)))
    assert encoder.lines([(0, Decimal("0E-8"))]) == b'["1970-01-01",0.00000000]\n'
