"""What the built-in functions do at the edges, where Java and Python part ways."""

import random
from decimal import ROUND_HALF_DOWN, ROUND_HALF_UP, Decimal
from math import inf, nan

import pytest
from functions.calling import FAILS, Calls, same

from tailrace.functions.scalar.numbers import round_double_to

COLUMNS = {
    "nan": ("DOUBLE", nan),
    "inf": ("DOUBLE", inf),
    "lowest": ("INT", -(2**31)),
    "no_text": ("STRING", None),
    "no_ints": ("ARRAY<INT>", None),
    "holes": ("MAP<STRING, INT>", {"a": 1, "b": None}),
}

CASES = {
    "ABS(lowest)": FAILS,
    "ABS(-1234567890123456789012345678901.5)": Decimal("1234567890123456789012345678901.5"),
    "SIGN(nan)": 0,
    "FLOOR(-inf)": -inf,
    "FLOOR(-0.5e0)": -1.0,
    "CEIL(-0.5e0)": -0.0,
    "CEIL(0e0)": 0.0,
    "CEIL(-0.5)": Decimal("0.0"),
    "ROUND(-2.5e0)": -2,
    "ROUND(0.49999999999999994e0)": 0,
    "ROUND(nan)": 0,
    "ROUND(inf)": 2**63 - 1,
    "ROUND(inf, 1)": FAILS,
    "ROUND(-0.04e0, 1)": 0.0,
    "ROUND(9.99, 1)": Decimal("10.00"),
    "ROUND(-0.25, 1)": Decimal("-0.20"),
    "ROUND(55.5, -2000000000)": Decimal("0.0"),
    "ROUND(1.5e0, 2000000000)": 1.5,
    "TRUNC(-0.29e0, 2)": -0.29,
    "POWER(0, -1)": inf,
    "POWER(-10, 309)": -inf,
    "POWER(1, nan)": nan,
    "SIN(inf)": nan,
    "LOG(1, 5)": nan,
    "CBRT(27)": 3.0,
    "GEO_DISTANCE(91, 0, 0, 0)": FAILS,
    "GEO_DISTANCE(0, 0, 0, 1, 'feet')": FAILS,
    "GREATEST(1e0, nan, inf)": nan,
    "LEAST(nan, 1e0)": 1.0,
    "ARRAY_SORT(ARRAY[nan, NULL, inf, 1e0])": [1.0, inf, nan, None],
    "ARRAY_DISTINCT(ARRAY[nan, inf - inf])": [nan],
    "ARRAY_UNION(ARRAY[ARRAY[1]], ARRAY[ARRAY[1], NULL])": [[1], None],
    "ARRAY_CONTAINS(no_ints, 1)": False,
    "ARRAY_CONCAT(no_ints, ARRAY[1])": [1],
    "ARRAY_JOIN(ARRAY[1e7, 0.5e0])": "1.0E7,0.5",
    "ARRAY_JOIN(ARRAY[TRUE, FALSE], NULL)": "truefalse",
    "SLICE(ARRAY[1, 2, 3], NULL, 2)": [1, 2],
    "SLICE(ARRAY[1, 2, 3], 0, 2)": None,
    "GENERATE_SERIES(1, 5, -1)": FAILS,
    "GENERATE_SERIES(5, 0, -2)": [5, 3, 1],
    "GENERATE_SERIES(0, 1000000)": FAILS,
    "AS_MAP(ARRAY[no_text], ARRAY[1])": FAILS,
    "EXPLODE(no_ints)": [],
    "CUBE_EXPLODE(ARRAY[NULL, 1])": [[None, None], [None, 1]],
    "CUBE_EXPLODE(GENERATE_SERIES(1, 17))": FAILS,
    "TRANSFORM(ARRAY[1, NULL], x => x + 1)": [2, None],
    "TRANSFORM(ARRAY[1, 0], x => 1 / x)": FAILS,
    "TRANSFORM(ARRAY[1, 2], x => REDUCE(ARRAY[10, 20], 0, (s, y) => s + x * y))": [30, 60],
    "TRANSFORM(holes, (k, v) => 'same', (k, v) => 1)": FAILS,
    "FILTER(holes, (k, v) => v > 0)": {"a": 1},
    "FILTER(holes, (k, v) => TRUE)": FAILS,
    "REDUCE(no_ints, 5, (s, x) => s + x)": 5,
    "SUBSTRING('abc', 0, 2)": "ab",
    "SUBSTRING('abc', -9, 2)": "ab",
    "SUBSTRING('abc', 2, -1)": "",
    "SUBSTRING('abc', 9)": "",
    "SUBSTRING('abc', 1, NULL)": None,
    "SUBSTRING('a🔥b', 2, 2)": "🔥",
    "SUBSTRING('a🔥b', 3)": "?b",
    "INSTR('🔥ab', 'b')": 4,
    "INSTR('aaa', 'aa', 1, 2)": 2,
    "INSTR('abc', 'a', 0)": 0,
    "INSTR(no_text, 'a')": 0,
    "LPAD('🔥', 3, '.')": ".🔥",
    "LPAD('a', 1000001, '.')": FAILS,
    "RPAD('a', 3, '')": None,
    "TRIM(CONCAT(CHR(1), 'a', CHR(160)))": "a\xa0",
    "SPLIT('', '')": [""],
    "CONCAT('{0}', '{t}', no_text, '\"')": '{0}{t}"',
    r"CHR('\ud83d\udd25')": "🔥",
    "CHR(55357)": "?",
    "CHR('65')": None,
    "MASK('Éé٣!')": "Xxn-",
    "MASK_RIGHT('ab', 5)": "xx",
    "MASK_LEFT('ab', -1)": FAILS,
    "TO_BYTES('é', 'ascii')": b"?",
    "TO_BYTES('b2s', 'base64')": b"ok",
    "TO_BYTES('abc', 'hex')": FAILS,
    "TO_BYTES('a', 'latin1')": FAILS,
    "ENCODE('X''0a''', 'hex', 'base64')": "Cg==",
    "ENCODE('0xa', 'hex', 'base64')": "Cg==",
    "INT_FROM_BYTES(TO_BYTES('abc', 'utf8'))": FAILS,
    "UUID() = UUID()": False,
    """EXTRACTJSONFIELD('{"a.b": {"c": [1e2, null]}}', '$["a.b"]')""": '{"c":[1E+2,null]}',
    """EXTRACTJSONFIELD('{"a": true} and more', '$.a')""": "true",
    """EXTRACTJSONFIELD('{"0": 7}', '$[0]')""": "7",
    "EXTRACTJSONFIELD('[1]', '$[-1]')": None,
    "EXTRACTJSONFIELD('', '$')": None,
    "EXTRACTJSONFIELD('{', '$')": FAILS,
    "JSON_ARRAY_CONTAINS('[true]', 1)": False,
    "JSON_ARRAY_CONTAINS('[0.1, null]', 0.1e0)": True,
    "JSON_ARRAY_CONTAINS('[null]', NULL)": True,
    "JSON_ARRAY_CONTAINS('[1', 1)": False,
    "JSON_KEYS('[]')": None,
    "JSON_CONCAT('1', ' ')": None,
    "TO_JSON_STRING(NULL)": "null",
    "TO_JSON_STRING(ARRAY[1e7, nan, NULL])": '[1.0E7,"NaN",null]',
    "TO_JSON_STRING(MAP(1 := FROM_DAYS(1)))": '{"1":"1970-01-02"}',
    "URL_EXTRACT_HOST('http://[::1]:80/')": "[::1]",
    "URL_EXTRACT_HOST('http://a_b.example/')": None,
    "URL_EXTRACT_HOST('example.com/a')": None,
    "URL_EXTRACT_HOST('http://example.com/a b')": FAILS,
    "URL_EXTRACT_PATH('mailto:ops@example.com')": None,
    "URL_EXTRACT_PATH('file:///a+b')": "/a+b",
    "URL_EXTRACT_PARAMETER('/?a&a=1', 'a')": None,
    "URL_ENCODE_PARAM('~*')": "%7E*",
    "URL_DECODE_PARAM('50%')": FAILS,
    r"REGEXP_REPLACE('ab', '(?<x>a)', '${x}\$\n$10')": "a$na0b",
    r"REGEXP_REPLACE('ab', 'a', '\\')": "\\b",
    "REGEXP_REPLACE('ab', 'a', '$')": FAILS,
    "REGEXP_REPLACE('ab', 'a', '$1')": FAILS,
    "REGEXP_REPLACE('ab', 'c', '$1')": "ab",
    "REGEXP_EXTRACT('a', 'a', 1)": None,
    "REGEXP_EXTRACT_ALL('(a)|b', 'ab', 1)": ["a", None],
    "REGEXP_SPLIT_TO_ARRAY('ab', '')": ["a", "b"],
    "REGEXP_SPLIT_TO_ARRAY('-a-', '(-)')": ["", "a", ""],
    "REGEXP_SPLIT_TO_ARRAY('', '-')": [""],
}


@pytest.mark.parametrize("sql", CASES)
def test_edge(sql):
    row = Calls(**COLUMNS)
    assert same(row.value(sql), CASES[sql]), row.logged


def test_quick_rounding_of_doubles_agrees_with_rounding_their_digits():
    chance = random.Random(7)
    for _ in range(20_000):
        digits = Decimal(
            chance.randint(-(10 ** chance.randint(1, 17)), 10 ** chance.randint(1, 17))
        )
        value, places = float(digits.scaleb(-chance.randint(0, 12))), chance.randint(-2, 10)
        rounding = ROUND_HALF_UP if value > 0 else ROUND_HALF_DOWN
        expected = Decimal(repr(value)).quantize(Decimal(1).scaleb(-places), rounding)
        assert round_double_to(value, places) == float(expected), (value, places)


def test_substring_is_the_same_for_constants_and_columns():
    for text in ("", "abcd", "é🔥cd"):
        for position in range(-6, 7):
            for length in (-1, 0, 2, 9):
                row = Calls(s=("STRING", text), p=("INT", position), n=("INT", length))
                written = row.value(f"SUBSTRING(s, {position}, {length})")
                assert written == row.value("SUBSTRING(s, p, n)")


def test_rounding_an_infinity_to_places_says_why_it_fails():
    with pytest.raises(ValueError, match="infinity or NaN has no decimal places"):
        round_double_to(inf, 2)
