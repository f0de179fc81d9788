"""One definition feeds the examples, the reference, and the promises that the compiler trusts."""

import random
import subprocess
import sys
from copy import deepcopy
from decimal import Decimal
from math import inf, nan
from pathlib import Path

import pytest
from functions.calling import FAILS, Calls, is_of_type, same
from plan.binding import sql_type

from tailrace.functions import reference
from tailrace.functions.registry import Functions
from tailrace.functions.routines import Argument
from tailrace.model.errors import AnalysisError

FUNCTIONS = Functions()
NAMES = [name for name in FUNCTIONS.names() if FUNCTIONS.kind(name) != "aggregate"]
EXAMPLES = [pair for name in NAMES for pair in FUNCTIONS.describe(name).examples.items()]

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("sql", "expected"), EXAMPLES, ids=[sql for sql, _ in EXAMPLES])
def test_example_gives_the_value_it_shows(sql, expected):
    row = Calls()
    term = row.bind(sql)
    assert same(row.run(term), expected)
    assert is_of_type(expected, term.type)
    assert row.logged == []


def test_every_function_has_a_description_and_an_example_of_itself():
    for description in map(FUNCTIONS.describe, FUNCTIONS.names()):
        assert description.doc, description.name
        assert any(f"{description.name}(" in sql for sql in description.examples), description.name


def test_no_name_is_defined_in_two_families():
    assert len(set(FUNCTIONS.names())) == len(FUNCTIONS.names())


def test_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "functions.md"
    is_current = page.read_text(encoding="utf-8") == reference.render()
    assert is_current, f"docs/functions.md is stale. Rewrite it with: {reference.COMMAND}"


@pytest.mark.parametrize(
    ("name", "absent"), [("COUNT", "functions.scalar"), ("UCASE", "functions.scalar.json_text")]
)
def test_families_are_only_imported_when_needed(name, absent):
    program = (
        "import sys; from tailrace.functions.registry import Functions;"
        f"Functions().kind({name!r}); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "tailrace.functions.aggregates" in modules
    assert not {f"tailrace.{absent}", "tailrace.functions.user"} & set(modules)


AWKWARD = {
    "STRING": [
        "",
        "a",
        " a🔥b ",
        "é",
        "hex",
        "utf8",
        "DESC",
        "[1]",
        '{"a":1}',
        "$.a",
        "(",
        "%",
        "y",
    ],
    "INTEGER": [0, 1, -1, 3, -3, 2**31 - 1, -(2**31)],
    "BIGINT": [0, 2, -(2**63), 2**63 - 1],
    "DOUBLE": [0.0, -0.0, 1.0, -1.0, -0.5, 2.5, 1e308, -1e308, 5e-324, 2.0**63, inf, -inf, nan],
    "DECIMAL(3, 2)": [Decimal(text) for text in ("9.99", "-9.99", "0.00", "-0.04", "-0.50")],
    "BYTES": [b"", b"\xff", b"four", b"8 bytes!"],
    "BOOLEAN": [True, False],
    "TIMESTAMP": [0, -1, 2**63 - 1],
    "DATE": [0, -1, 2**31 - 1],
    "TIME": [0, 86_399_999],
    "ARRAY<DOUBLE>": [[], [None], [nan, 1.0, None, 1.0]],
    "ARRAY<STRING>": [[], ["b", None, "a"]],
    "MAP<STRING, INT>": [{}, {"b": None, "a": 1}],
}


def accepted_types(name):
    """Return lists of argument types that a function takes, found by trying them."""
    lists = [[], *([a] for a in AWKWARD), *([a, b] for a in AWKWARD for b in AWKWARD)]
    lists += [[a, b, c] for a in AWKWARD for b in {a, "INTEGER", "STRING"} for c in {a, b}]
    lists += [["DOUBLE"] * 4, ["STRING", "STRING", "INTEGER", "INTEGER"]]
    return [types for types in sorted(lists) if _accepts(name, types)]


def _accepts(name, types):
    try:
        FUNCTIONS.bind(name, [ARGUMENTS[type_] for type_ in types])
    except AnalysisError:
        return False
    return True


def written(name, columns):
    """A bare word would be TIMESTAMPDIFF's unit, and DATE_PART must see that a number is a time."""
    for column, (type_, _) in columns.items():
        if name == "TIMESTAMPDIFF" and column == "c0":
            yield f"CAST({column} AS STRING)"
        elif name == "DATE_PART" and type_ in ("INTEGER", "BIGINT"):
            yield f"UNIX_TIMESTAMP(FROM_UNIXTIME({column}))"
        else:
            yield column


ARGUMENTS = {type_: Argument(sql_type(type_)) for type_ in AWKWARD}


@pytest.mark.parametrize("name", NAMES)
def test_routine_keeps_its_promises_on_awkward_values(name):
    """It fails only if it says it can, is NULL only if it says so, and changes no argument."""
    choose = random.Random(name).choice
    for types in accepted_types(name):
        for _ in range(12):
            columns = {f"c{at}": (t, choose([*AWKWARD[t], None])) for at, t in enumerate(types)}
            before, row = deepcopy(columns), Calls(**columns)
            term = row.bind(f"{name}({', '.join(written(name, columns))})")
            value, routine = row.run(term), term.routine
            has_null = any(columns[f"c{at}"][1] is None for at in routine.strict)
            assert routine.can_fail if value is FAILS else is_of_type(value, term.type), columns
            assert value is not None or routine.nullable or has_null, columns
            assert same(columns, before)
