"""`${variables}` and `?` parameters."""

import pytest

from tailrace.model.errors import ParseError, Script
from tailrace.sql.parser import parse
from tailrace.sql.statements import Define


def run(text, parameters=(), **variables):
    statements = []
    for statement in parse(Script("test.sql", text), variables, parameters):
        if isinstance(statement, Define):
            variables[statement.name] = statement.value
        statements.append(statement)
    return statements


def selected(text, **variables):
    return run(f"SELECT {text} FROM s", **variables)[0].items[0].expression


def test_each_statement_sees_the_variables_defined_before_it():
    text = "DEFINE n='1'; DROP TABLE t_${N}; DEFINE N='${n}2'; DROP TABLE t_${n}_x"
    assert [statement.name.text for statement in run(text)[1::2]] == ["T_1", "T_12_X"]


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("${v}", "-5", -5),
        ("${V}0", "5", 50),
        ("${v}", "true", True),
        ("${v}", "'a;b'", "a;b"),
        ("'<${v}>'", "x'; DROP TABLE t; --", "<x'; DROP TABLE t; -->"),
        ("'${v}'", "''", "''"),
        ("'${v}'", "${v}", "${v}"),
        ("'$${v} ${other}'", "x", "${v} ${other}"),
        ("1 /* ${other} */ -- ${other}\n", "x", 1),
    ],
)
def test_a_variable_gives_a_literal(text, value, expected):
    assert selected(text, v=value).value == expected


def test_a_variable_gives_a_name_and_keeps_its_own_position():
    node = selected("${v} + `${v}`", v="a_long_name")
    assert (node.first.name, node.first.span.text) == ("A_LONG_NAME", "${v}")
    assert (node.rest[0][1].name, node.span.text) == ("a_long_name", "${v} + `${v}`")


@pytest.mark.parametrize(("size", "value"), [("${v} SECONDS", "2"), ("${v}", "2 seconds")])
def test_a_variable_gives_a_duration(size, value):
    (query,) = run(f"SELECT 1 FROM s WINDOW TUMBLING (SIZE {size})", v=value)
    assert query.window.window.size_ms == 2000


@pytest.mark.parametrize("value", ["", "a, b", "1; DROP TABLE t", "FROM", "a --", "'open", "?"])
def test_a_variable_cannot_reshape_its_statement(value):
    with pytest.raises(ParseError, match="not a name or a literal"):
        selected("${v}", v=value)


@pytest.mark.parametrize("text", ["${sise}", "`${sise}`"])
def test_an_undefined_variable_outside_a_string_is_refused(text):
    with pytest.raises(ParseError, match="sise is not defined") as caught:
        selected(text, size="1")
    assert caught.value.span.text == text
    assert "Did you mean size?" in caught.value.fix


def test_a_variable_cannot_double_without_end():
    with pytest.raises(ParseError, match="Variables add over"):
        run("DEFINE a = 'x';" + "DEFINE a = '${a}${a}';" * 25)


def test_parameters_are_taken_in_order_across_statements():
    first, second = run("SELECT '?', ? FROM s LIMIT ?; SELECT ? FROM s", [{"a": 1}, 7, None])
    assert (first.items[1].expression.value, first.limit) == ({"a": 1}, 7)
    assert second.items[0].expression.value is None


@pytest.mark.parametrize(
    ("text", "parameters", "cause"),
    [
        ("SELECT ?, ? FROM s", [1], "no parameter"),
        ("SELECT ? FROM s; -- done", [1, 2], r"more parameters \(2\) than \? marks \(1\)"),
        ("", [1], "more parameters"),
        ("SELECT 1 FROM s LIMIT ?", [-1], "not a number of rows"),
        ("SELECT 1 FROM s LIMIT ?", [True], "not a number of rows"),
        ("SELECT 1 FROM s LIMIT ?", ["1"], "not a number of rows"),
    ],
)
def test_wrong_parameters_are_refused_before_the_statement_can_run(text, parameters, cause):
    with pytest.raises(ParseError, match=cause):
        next(parse(Script("test.sql", text), parameters=parameters))
