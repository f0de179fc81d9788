"""Users' aggregate classes."""

from datetime import date
from pathlib import Path

import pytest
from functions import accumulators
from functions.accumulators import Row
from functions.calling import Calls

from tailrace.functions.registry import Functions
from tailrace.functions.routines import Argument
from tailrace.functions.user_aggregates import UserAggregate
from tailrace.model.errors import AnalysisError, UsageError
from tailrace.model.types import BIGINT, DATE, DOUBLE, STRING


class Total:
    @staticmethod
    def init():
        return 0

    @staticmethod
    def add(state, value: int):
        return state + value

    @staticmethod
    def retract(state, value: int):
        return state - value

    merge = add

    @staticmethod
    def result(state) -> int:
        return state


class Years:
    """Shares whatever it can, and changes its state in place."""

    empty = []  # noqa: RUF012

    def init(self):
        return self.empty

    def add(self, state, day: date | None):
        state.append([day and day.year])

    def merge(self, state, other):
        state += other
        for years in state:
            years.append(0)

    def result(self, state) -> list[list[int]]:
        return state


@pytest.fixture
def running(monkeypatch):
    def run(cls, *types):
        monkeypatch.setattr(accumulators, "definitions", lambda: {"A": UserAggregate("A", cls)})
        return accumulators.Aggregate("A", *types)

    return run


def test_static_methods_add_merge_and_retract(running):
    total = running(Total, BIGINT)
    state = total.state([Row((1,)), Row((None,)), Row((2,))])
    total.merge(state, total.state([Row((10,))]))
    total.retract(state, Row((1,)))
    assert total.result(state) == 12


def test_groups_merged_states_and_results_share_nothing(running):
    years = running(Years, DATE)
    first, second = years.state([Row((365,))]), years.state([Row((None,))])
    before = years.result(first)
    years.merge(first, second)
    assert years.result(first) == [[1971, 0], [None, 0]]
    assert years.result(second) == [[None]]
    assert before == [[1971]]
    assert years.function.retract is None


def test_wrong_result_fails_and_names_the_aggregate(running):
    with pytest.raises(ValueError, match="A returned a wrong value"):
        running(Total, BIGINT).of(2**62, 2**62)


def test_call_with_other_types_is_told_the_signature():
    functions = Functions()
    functions.add_aggregate(Total)
    with pytest.raises(AnalysisError, match=r"TOTAL\(value BIGINT\) -> BIGINT"):
        functions.bind_aggregate("total", [Argument(STRING)], window=None, properties={})


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ({"merge": None}, "has no method merge"),
        ({"init": lambda: 0}, "init of aggregate BROKEN has the wrong parameters"),
        ({"init": lambda self: 1 / 0}, "BROKEN.init raised ZeroDivisionError"),
        ({"init": lambda self: [object()]}, "not plain data"),
        ({"add": lambda self, state, value: state}, "Parameter value of BROKEN.add has no"),
        ({"retract": lambda self, state: state}, "retract of aggregate BROKEN has the wrong"),
        ({"result": lambda self, state: state}, "The result of BROKEN.result has no annotation"),
        ({"__init__": lambda self, size: None}, r"Broken\(\) raised TypeError"),
    ],
)
def test_class_that_is_no_aggregate_is_refused(members, complaint):
    with pytest.raises(UsageError, match=complaint):
        Functions().add_aggregate(type("Broken", (Total,), members))


def test_example_in_the_docs_works(tmp_path, running):
    page = (Path(__file__).parents[2] / "docs" / "python-functions.md").read_text()
    source = page.partition("```python")[2].partition("```")[0]
    (path := tmp_path / "example.py").write_text(source)
    functions = Functions()
    functions.load(path)
    assert Calls(functions).value("fahrenheit(100)") == 212.0
    assert Calls(functions).value("set_bits(10)") == [1, 3]
    exec(source, names := {})
    assert running(names["Spread"], DOUBLE).of(4.0, None, 1.5, 3.0) == 2.5
