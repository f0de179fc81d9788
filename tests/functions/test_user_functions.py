"""Users' scalar and table functions, and the files that hold them."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from typing import Annotated, NotRequired, Optional, TypedDict

import pytest
from functions.calling import FAILS, Calls, same

from tailrace.functions import user
from tailrace.functions.registry import Functions
from tailrace.model.errors import UsageError


class Reading(TypedDict):
    at: datetime
    watts: NotRequired["float | None"]


class Tree(TypedDict):
    children: list["Tree"]


def calls(function, **columns):
    functions = Functions()
    functions.add_function(function)
    return Calls(functions, **columns)


def giving(value, annotation):
    def give():
        return value

    give.__annotations__["return"] = annotation
    return calls(give)


def test_null_reaches_only_a_parameter_that_allows_none():
    def label(name: str, unit: "Optional[str]" = "W", *more: int) -> str:  # noqa: UP045
        return f"{name} {unit} {more}"

    row = calls(label)
    assert row.value("label(NULL, 'kW')") is None
    assert row.value("label('a', NULL)") == "a None ()"
    assert row.value("LABEL('a')") == "a W ()"
    assert row.value("label('a', 'b', 1, 2)") == "a b (1, 2)"


def test_arguments_arrive_as_their_python_types():
    seen = []

    def note(a: float, b: Decimal, c: date, d: time, e: list[Reading], *f: datetime) -> bool:
        seen.extend([a, b, c, d, e, f])
        return True

    row = calls(note, t=("TIMESTAMP", 1500))
    assert row.value("note(1, 2, '1970-01-03', '10:30', ARRAY[STRUCT(at := t)], t, t)")
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=1.5)
    readings = [{"at": moment, "watts": None}]
    assert same(seen, [1.0, Decimal(2), date(1970, 1, 3), time(10, 30), readings, (moment, moment)])


@pytest.mark.parametrize(
    ("annotation", "value", "type_", "expected"),
    [
        (int, 5, "BIGINT", 5),
        (Annotated[int, "INT"], 5, "INTEGER", 5),
        (float, 5, "DOUBLE", 5.0),
        (int | None, None, "BIGINT", None),
        (bytes, bytearray(b"a"), "BYTES", b"a"),
        (Annotated[Decimal, "DECIMAL(4, 2)"], Decimal("1.005"), "DECIMAL(4, 2)", Decimal("1.01")),
        (Decimal, Decimal(1), "DECIMAL(38, 9)", Decimal("1.000000000")),
        (datetime, datetime(1970, 1, 1, 0, 0, 1), "TIMESTAMP", 1000),
        (datetime, datetime.fromisoformat("1970-01-01T09:00+09:00"), "TIMESTAMP", 0),
        (date, date(1969, 12, 31), "DATE", -1),
        (time, time(0, 1), "TIME", 60_000),
        (list[float], (1, None), "ARRAY<DOUBLE>", [1.0, None]),
        (dict[str, date], {"a": date(1970, 1, 2)}, "MAP<STRING, DATE>", {"a": 1}),
        (Reading, {"watts": 2}, "STRUCT<AT TIMESTAMP, WATTS DOUBLE>", {"AT": None, "WATTS": 2.0}),
    ],
)
def test_result_crosses_as_its_declared_type(annotation, value, type_, expected):
    row = giving(value, annotation)
    assert str(row.bind("give()").type) == type_
    assert same(row.value("give()"), expected)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, "5"),
        (int, True),
        (int, 1.0),
        (int, None),
        (int, 2**63),
        (float, 10**400),
        (bool, 1),
        (str, "\ud800"),
        (date, datetime(2020, 1, 1)),
        (Decimal, Decimal("NaN")),
        (Annotated[Decimal, "DECIMAL(2, 1)"], Decimal("9.99")),
        (list[str], "abc"),
        (list[int], [1, "2"]),
        (dict[str, int], {None: 1}),
        (Reading, {"volts": 1}),
    ],
)
def test_wrong_result_is_a_failure_that_names_the_function(annotation, value):
    row = giving(value, annotation)
    assert row.value("give()") is FAILS
    assert row.logged[0].startswith("GIVE returned a wrong value")


def test_exception_is_a_failure_that_names_the_function():
    def look_up(key: str) -> int:
        return {}[key]

    row = calls(look_up)
    assert row.value("look_up('x')") is FAILS
    assert row.logged == ["LOOK_UP raised KeyError: 'x'"]


def test_function_cannot_change_a_value_that_rows_share():
    def drain(lists: dict[str, list[int]]) -> int:
        return lists["a"].pop()

    shared = {"a": [1, 2]}
    assert calls(drain, m=("MAP<STRING, ARRAY<BIGINT>>", shared)).value("drain(m)") == 2
    assert shared == {"a": [1, 2]}


def test_generator_is_a_table_function():
    def prefixes(text: str) -> Iterator[list[str]]:
        so_far = []
        for letter in text:
            so_far.append(letter)
            yield so_far

    row = calls(prefixes)
    assert row.binder.functions.kind("prefixes") == "table"
    assert row.value("prefixes('ab')") == [["a"], ["a", "b"]]


def test_list_gives_rows_only_when_registered_as_a_table_function():
    def words(text: str) -> list[str]:
        return text.split()

    functions = Functions()
    functions.add_function(words)
    functions.add_table_function(words, "each_word")
    assert functions.describe("words").signatures == ("WORDS(text STRING) -> ARRAY<STRING>",)
    assert functions.describe("each_word").signatures == ("EACH_WORD(text STRING) -> STRING",)
    assert Functions().kind("words") is None


def test_endless_table_function_fails_at_the_limit(monkeypatch):
    def forever() -> Iterator[int]:
        return count()

    monkeypatch.setattr(user, "MAX_ROWS_PER_CALL", 100)
    row = calls(forever)
    assert row.value("forever()") is FAILS
    assert "more than 100 rows" in row.logged[0]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("def f(x) -> int: ...", "Parameter x of F has no annotation"),
        ("def f(x: int): ...", "The result of F has no annotation"),
        ("def f(x: set[int]) -> int: ...", r"set\[int\] is not a SQL type"),
        ("def f(x: int | str) -> int: ...", r"int \| str is not a SQL type"),
        ("def f(x: list) -> int: ...", "list is not a SQL type"),
        ("def f(x: Tree) -> int: ...", "cannot contain itself"),
        ("def f(x: 'Nope') -> int: ...", "Cannot read the annotations of F"),
        ("def f() -> Annotated[Decimal, 'DECIMAL(1, 2)']: ...", "p at least s"),
        ("def f(*, x: int) -> int: ...", "keyword-only"),
        ("async def f() -> int: ...", "async"),
        ("def f() -> int: yield 1", "does not say what type its rows have"),
        ("f = lambda: 1", "no name"),
        ("def ucase() -> int: ...\nf = ucase", "UCASE is already built in"),
        ("def count() -> int: ...\nf = count", "COUNT is already built in"),
        ("def cast() -> int: ...\nf = cast", "CAST is already built in"),
    ],
)
def test_function_that_sql_cannot_call_is_refused(source, complaint):
    names = dict(globals())
    exec(source, names)
    with pytest.raises(UsageError, match=complaint):
        Functions().add_function(names["f"])


FILE = '''
from __future__ import annotations
from collections.abc import Iterator
from tomllib import loads
from typing import TypedDict

class Range(TypedDict):
    low: float
    high: float

def width(span: Range) -> float:
    """How wide it is."""
    return _minus(span["high"], span["low"])

def letters(text: str) -> Iterator[str]:
    yield from text

class Product:
    def init(self): return 1
    def add(self, state, value: int): return state * value
    def merge(self, state, other): return state * other
    def result(self, state) -> int: return state

def _minus(a: float, b: float) -> float: return a - b
def helper(a): ...
def main() -> None: ...
'''


def test_file_registers_its_own_public_annotated_definitions(tmp_path):
    (path := tmp_path / "mine.py").write_text(FILE)
    functions = Functions()
    functions.load(path)
    added = {name: functions.kind(name) for name in {*functions.names()} - {*Functions().names()}}
    assert added == {"WIDTH": "scalar", "LETTERS": "table", "PRODUCT": "aggregate"}
    assert functions.describe("width").doc == "How wide it is."
    assert Calls(functions).value("width(STRUCT(high := 5, low := 1.5))") == 3.5


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (None, "Cannot read .*mine.py: No such file"),
        ("x = 1\ndef f(:", "mine.py:2: "),
        ("x = 1\n1 / 0", "mine.py:2: ZeroDivisionError"),
        ("raise SystemExit(3)", "mine.py:1: SystemExit"),
        ("def f(x): ...", "defines no function for SQL"),
        ("def f(x: int): ...", "(?s)mine.py: The result of F has no annotation.*call it _f"),
        ("def f() -> int: ...\ndef F() -> int: ...", "F is defined twice"),
        ("class A:\n def init(s): ...\n def add(s, t): ...", "has no method result"),
    ],
)
def test_file_that_cannot_be_used_is_explained(tmp_path, source, complaint):
    path = tmp_path / "mine.py"
    if source is not None:
        path.write_text(source)
    with pytest.raises(UsageError, match=complaint):
        Functions().load(path)
