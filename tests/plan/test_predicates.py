import random
from decimal import Decimal
from fnmatch import fnmatchcase

import pytest
from plan.binding import FAILS, Row

NEW_YEAR_MS = 1_767_225_600_000  # 2026-01-01T00:00Z


def row():
    return Row(
        n=("INT", None),
        i=("INT", 3),
        big=("BIGINT", 3),
        d=("DOUBLE", 1.1),
        dec=("DECIMAL(4, 2)", Decimal("1.10")),
        s=("STRING", "2026-01-01"),
        unknown=("BOOLEAN", None),
        no_text=("STRING", None),
        ts=("TIMESTAMP", NEW_YEAR_MS),
        day=("DATE", NEW_YEAR_MS // 86_400_000),
        clock=("TIME", 36_900_250),
        rowtime=("BIGINT", NEW_YEAR_MS),
        numbers=("ARRAY<BIGINT>", [3, None]),
        point=("STRUCT<X INT, Y DOUBLE>", {"X": 1, "Y": None}),
    )


@pytest.mark.parametrize(
    "text",
    [
        "NOT (n = 1)",
        "n NOT BETWEEN 1 AND 2",
        "n NOT IN (1, NULL)",
        "n IS DISTINCT FROM 1",
        "n IS NOT DISTINCT FROM n",
        "n IS NULL AND i IS NOT NULL",
        "TRUE OR n + 1 > 0",
        "i = big AND d = dec AND d = 1.1 AND i > dec AND i > 2.5 AND big > d",
        "i + 1 BETWEEN 4 AND 4.5",
        "i IN (1, '3.0')",
        "i IN (n, big)",
        "dec IN (1.1e0)",
        "dec IN (7, 1.100)",
        "s IN (1, TRUE, '2026-01-01')",
        "(i = 3) IN ('y')",
        "numbers = ARRAY[i, NULL]",
        "numbers IN (ARRAY[NULL], ARRAY['3', NULL])",
        "point IN (STRUCT(x := '1'))",
        "ts = '2026' AND ts = s AND ts = day AND '2025-12-31T23:59:59.999' < ts",
        "day = '2026-01-01' AND day IN ('2026-01-01') AND day = s",
        "clock BETWEEN '10:15' AND '10:15:00.25'",
        "rowtime = '2026-01-01T09:00+09:00' AND '2026-02' > rowtime",
        "rowtime BETWEEN '2026' AND '2027' AND rowtime IN ('2026', 5)",
        "'50%' LIKE '50!%' ESCAPE '!'",
        "no_text NOT LIKE '%'",
    ],
)
def test_is_true(text):
    assert row().value(text) is True


@pytest.mark.parametrize(
    "text",
    [
        "n = n",
        "n <> 1",
        "1 < n",
        "n = CAST(NULL AS INT)",
        "n BETWEEN 1 AND 2",
        "i BETWEEN n AND 5",
        "n IN (n, NULL)",
        "NULL IN (1)",
        "i IN (3.5, '2147483651')",
        "FALSE AND unknown",
        "'50x' LIKE '50!%' ESCAPE '!'",
    ],
)
def test_is_false(text):
    assert row().value(text) is False


@pytest.mark.parametrize("text", ["i / 0 > 0 OR TRUE", "clock = s"])
def test_fails(text):
    assert row().value(text) is FAILS


def test_like_agrees_with_shell_patterns():
    rng = random.Random(1)
    for _ in range(400):
        text = "".join(rng.choices("ab.\n", k=rng.randint(0, 4)))
        pattern = "".join(rng.choices("ab.%%_", k=rng.randint(0, 4)))
        expected = fnmatchcase(text, pattern.replace("%", "*").replace("_", "?"))
        columns = Row(text=("STRING", text), pattern=("STRING", pattern))
        both = f"ARRAY[text LIKE '{pattern}', text LIKE pattern]"
        assert columns.value(both) == [expected, expected], (text, pattern)


def test_like_with_many_wildcards_does_not_backtrack():
    assert Row(text=("STRING", "a" * 5000)).value(f"text LIKE '{'%a' * 200}%b'") is False
