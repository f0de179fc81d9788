"""Expressions and types: precedence, literals and the shape of their trees."""

import random
from decimal import Decimal

import pytest
from msgspec.structs import astuple

from tailrace.model.errors import Span
from tailrace.sql import expressions as tree
from tailrace.sql.parser import parse_expression, parse_type


def shape(node):
    """Return a tree without its positions."""
    if isinstance(node, tree.Node):
        fields = (field for field in astuple(node) if not isinstance(field, Span))
        return (type(node).__name__, *map(shape, fields))
    return tuple(map(shape, node)) if isinstance(node, tuple) else node


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("a OR b AND NOT c = d", "a OR (b AND (NOT (c = d)))"),
        ("NOT a AND b OR c", "((NOT a) AND b) OR c"),
        ("a < b || c + d * -e", "a < (b || (c + (d * (-e))))"),
        ("a * b + c % d || e", "((a * b) + (c % d)) || e"),
        ("-a->b[1]->c", "-(((a->b)[1])->c)"),
        ("a BETWEEN 1 AND b + 2 AND c", "(a BETWEEN 1 AND (b + 2)) AND c"),
        ("a IS NOT NULL", "NOT (a IS NULL)"),
        ("a NOT IN (1, 2)", "NOT (a IN (1, 2))"),
        ("a NOT LIKE b ESCAPE '!'", "NOT (a LIKE b ESCAPE '!')"),
        ("a NOT BETWEEN b AND c", "NOT (a BETWEEN b AND c)"),
        ("a != b", "a <> b"),
        ("a -1", "a - (1)"),
        ("a<-1", "a < (-1)"),
        ("count(*)", "COUNT()"),
        ("`abs`(x)", "ABS(X)"),
        ('"a b"', "`a b`"),
        ("f(a, x => x)", "f(a, (x) => x)"),
        ("s.from->select", "S.`FROM`->`SELECT`"),
        ("a /* one */ + -- two\r\n b", "a + b"),
    ],
)
def test_two_spellings_give_one_tree(text, same):
    assert shape(parse_expression(text)) == shape(parse_expression(same))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("007", 7),
        ("+5", 5),
        ("-0009223372036854775808", -(2**63)),
        ("0" * 6000 + "9223372036854775807", 2**63 - 1),
        ("1.50", Decimal("1.50")),
        ("-.5", Decimal("-0.5")),
        ("2.", Decimal(2)),
        ("-0.00", Decimal("0.00")),
        ("-1." + "3" * 60, Decimal("-1." + "3" * 60)),
        ("1e0", 1.0),
        ("-2.5E-1", -0.25),
        ("'it''s -- /* ; ?'", "it's -- /* ; ?"),
        ("''", ""),
        ("True", True),
        ("null", None),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_literal_keeps_its_type_and_digits(text, value):
    assert repr(parse_expression(text).value) == repr(value)


@pytest.mark.parametrize(
    ("text", "qualifier", "name"),
    [
        ("watts", None, "WATTS"),
        ("`Wa``tts`", None, "Wa`tts"),
        ("2nd", None, "2ND"),
        ("1e", None, "1E"),
        ("in@plant", None, "IN@PLANT"),
        ("r.1st", "R", "1ST"),
        ("온도", None, "온도"),
    ],
)
def test_a_name_is_upper_case_unless_quoted(text, qualifier, name):
    assert shape(parse_expression(text)) == ("ColumnName", name, qualifier)


def test_a_run_of_one_level_is_flat():
    node = parse_expression("1 - 2 + 3")
    assert node.first.value == 1
    assert [(operator, operand.value) for operator, operand in node.rest] == [("-", 2), ("+", 3)]


@pytest.mark.parametrize("operator", ["IS DISTINCT FROM", "IS NOT DISTINCT FROM", "<=", ">"])
def test_a_comparison_keeps_its_operator(operator):
    assert parse_expression(f"a {operator.lower()} b").operator == operator


def test_case_may_have_an_operand_and_a_default():
    simple = parse_expression("CASE a WHEN 1 THEN 2 WHEN 3 THEN 4 ELSE 5 END")
    assert (simple.operand.name, simple.default.value) == ("A", 5)
    assert [(when.value, then.value) for when, then in simple.branches] == [(1, 2), (3, 4)]
    searched = parse_expression("CASE WHEN a THEN end END")
    assert (searched.operand, searched.default, searched.branches[0][1].name) == (None, None, "END")


def test_constructors_hold_their_entries():
    one, a = ("Constant", 1), ("ColumnName", "A", None)
    assert shape(parse_expression("ARRAY[1, a]")) == ("ArrayConstructor", (one, a))
    assert shape(parse_expression("MAP(a := 1)")) == ("MapConstructor", ((a, one),))
    assert shape(parse_expression("STRUCT(a:=1)")) == ("StructConstructor", ((("Name", "A"), one),))


def test_a_lambda_is_told_from_a_parenthesised_argument():
    plain, function = parse_expression("REDUCE((a), (s, x) => s + x)").arguments
    assert plain.name == "A"
    assert [name.text for name in function.variables] == ["S", "X"]
    assert function.body.span.text == "s + x"


def test_a_call_may_have_filter_and_over():
    call = parse_expression("LAG(v) FILTER (WHERE v > 1) OVER (PARTITION BY a, b)")
    assert call.filter.span.text == "v > 1"
    assert [key.name for key in call.over] == ["A", "B"]
    assert parse_expression("LAG(v) OVER ()").over == ()
    assert parse_expression("LAG(v)").over is None


def test_types_nest():
    node = parse_type("map<varchar(string), STRUCT<`a` ARRAY<DECIMAL(4, 2)>, b struct<>>>")
    key, value = node.arguments
    assert (node.name, key.name, key.sizes) == ("MAP", "VARCHAR", ())
    assert [name.text for name in value.field_names] == ["a", "B"]
    assert value.arguments[0].arguments[0].sizes == (4, 2)
    assert value.arguments[1].arguments == ()
    assert parse_expression("CAST(a AS reading)").type.name == "READING"


def random_arithmetic(rng, depth):
    if depth == 0:
        return str(rng.randint(-9, 9))
    left, right = (random_arithmetic(rng, rng.randrange(depth)) for _ in "lr")
    return rng.choice(["{} + {}", "{} - {}", "{} * {}", "({} - {})", "- ({} + {})"]).format(
        left, right
    )


def value_of(node):
    if isinstance(node, tree.Constant):
        return node.value
    if isinstance(node, tree.Sign):
        return -value_of(node.operand)
    total = value_of(node.first)
    for operator, operand in node.rest:
        value = value_of(operand)
        total = {"+": total + value, "-": total - value, "*": total * value}[operator]
    return total


def test_arithmetic_groups_as_in_python():
    rng = random.Random(1)
    for _ in range(300):
        text = random_arithmetic(rng, 6)
        node = parse_expression(text)
        assert value_of(node) == eval(text) == eval(node.span.text), text
