"""Statements, queries and windows, and how a script is cut into them."""

import pytest

from tailrace.model.errors import ParseError, Script
from tailrace.model.windows import DAY_MS, Window
from tailrace.sql import statements as tree
from tailrace.sql.expressions import Name
from tailrace.sql.parser import comments, parse


def one(text):
    (statement,) = parse(Script("test.sql", text))
    return statement


def texts(nodes):
    return [node.span.text for node in nodes]


def test_a_script_may_have_a_bom_comments_empty_statements_and_no_last_semicolon():
    script = Script("a.sql", "\ufeff;SHOW STREAMS; -- x;\r\n;; /* ; */ SET 'a'=';'\r\n-- end")
    assert texts(parse(script)) == ["SHOW STREAMS", "SET 'a'=';'"]
    assert list(parse(Script("a.sql", " -- nothing\n;"))) == []


def test_a_statement_is_not_read_until_it_is_asked_for():
    statements = parse(Script("a.sql", "SHOW TABLES; 'never closed"))
    assert next(statements).what == "TABLES"
    with pytest.raises(ParseError):
        next(statements)


def test_a_section_keeps_the_positions_of_its_file():
    text = "--@test: a\r\nSHOW TABLES;\n--@test: b\nSET '--' = '/*' /* -- */\n--@test: c\n'open"
    script = Script("a.sql", text)
    marks = comments(script)
    assert [mark.text for mark in marks] == ["--@test: a", "--@test: b", "--@test: c"]
    (statement,) = parse(script, start=marks[1].end, end=marks[2].start)
    assert str(statement.span) == "a.sql:4:1"


def test_create_lists_columns_and_properties():
    create = one(
        "CREATE OR REPLACE SOURCE TABLE IF NOT EXISTS t (a INT PRIMARY KEY, key INT KEY, b INT,"
        " header BYTES HEADER('h'), headers ARRAY<INT> HEADERS)"
        " WITH (kafka_topic='T', 'partitions'=-2, wrap_single_value=false)"
    )
    assert create.is_table and create.or_replace and create.read_only and create.if_not_exists
    assert [(c.name.text, c.constraint, c.header_key) for c in create.columns] == [
        ("A", "PRIMARY KEY", None),
        ("KEY", "KEY", None),
        ("B", None, None),
        ("HEADER", "HEADER", "h"),
        ("HEADERS", "HEADERS", None),
    ]
    values = {entry.name: entry.value for entry in create.properties}
    assert values == {"KAFKA_TOPIC": "T", "PARTITIONS": -2, "WRAP_SINGLE_VALUE": False}


def test_select_keeps_every_clause():
    query = one(
        "CREATE TABLE t WITH () AS SELECT *, r.*, v->w->*, a b, c AS `d` FROM readings r"
        " WHERE a > 1 GROUP BY a, b PARTITION BY null HAVING b EMIT FINAL LIMIT 3"
    ).query
    everything, of_source, fields, implicit, explicit = query.items
    assert (everything.qualifier, of_source.qualifier.text) == (None, "R")
    assert (fields.base.span.text, implicit.alias.text, explicit.alias.text) == ("v->w", "B", "d")
    assert (query.relation.name.text, query.relation.alias.text) == ("READINGS", "R")
    clauses = [query.where, *query.group_by, *query.partition_by, query.having]
    assert texts(clauses) == ["a > 1", "a", "b", "null", "b"]
    assert (query.emit, query.limit) == ("FINAL", 3)


@pytest.mark.parametrize(
    ("written", "keys"),
    [
        ("(a, f(b, c))", ["a", "f(b, c)"]),
        ("(a + b) * 2, c", ["(a + b) * 2", "c"]),
        ("(ARRAY[a, b]), c", ["ARRAY[a, b]", "c"]),
        ("(a AND b)", ["a AND b"]),
    ],
)
def test_keys_may_stand_in_parentheses(written, keys):
    assert texts(one(f"SELECT 1 FROM s GROUP BY {written}").group_by) == keys


def test_each_join_has_its_kind_and_bounds():
    joins = one(
        "SELECT * FROM a JOIN b WITHIN 1 SECOND ON x LEFT OUTER JOIN c AS l ON x"
        " FULL JOIN d f WITHIN (0 DAYS, 2 MINUTES) GRACE PERIOD 5 MILLISECONDS ON x"
        " RIGHT JOIN e ON x INNER JOIN g ON x"
    ).joins
    assert [join.kind for join in joins] == ["INNER", "LEFT", "FULL", "RIGHT", "INNER"]
    bounds = [(w.before_ms, w.after_ms) for join in joins if (w := join.within)]
    assert bounds == [(1000, 1000), (0, 120_000)]
    assert [join.grace and join.grace.length_ms for join in joins] == [None, None, 5, None, None]


UNRESERVED = """
    KEY VALUE TIME DATE TIMESTAMP SOURCE START END MIN COUNT FORMAT HEADER HEADERS USER SIZE IF
    IDLE TIMEOUT FILL EMPTY FOR PER TIMEZONE OFFSET SLIDING FILTER OVER ORDER UNION CAST MAP
    SESSION TABLE STREAM TYPE VALUES
"""


@pytest.mark.parametrize("word", UNRESERVED.split())
def test_most_keywords_can_be_names(word):
    assert one(f"CREATE STREAM {word} ({word} INT)").columns[0].name.text == word
    query = one(f"SELECT {word}, f(x) {word} FROM {word} {word} WHERE {word} GROUP BY {word}")
    assert {query.items[1].alias.text, query.relation.alias.text, query.where.name} == {word}


@pytest.mark.parametrize(
    ("written", "kind", "fields"),
    [
        ("TUMBLING (SIZE 1 SECOND)", "TUMBLING", {}),
        ("SLIDING (SIZE 1000 MILLISECONDS FILL EMPTY)", "SLIDING", {"fill_for_ms": DAY_MS}),
        ("named SESSION (1 seconds, GRACE PERIOD 0 DAYS)", "SESSION", {"grace_ms": 0}),
        ("HOPPING (SIZE 1 SECOND, ADVANCE BY 1 MILLISECOND)", "HOPPING", {"advance_ms": 1}),
        (
            "TUMBLING (SIZE 1 SECOND, OFFSET -1 HOUR TIME PER KEY, TIMEZONE 'Asia/Seoul',"
            " FILL EMPTY FOR 2 SECONDS IDLE TIMEOUT 1 MINUTE, RETENTION 1 DAY)",
            "TUMBLING",
            {
                "offset_ms": -3_600_000,
                "time_per_key": True,
                "timezone": "Asia/Seoul",
                "fill_for_ms": 2000,
                "idle_timeout_ms": 60_000,
                "retention_ms": DAY_MS,
            },
        ),
    ],
)
def test_window_options_come_in_any_order(written, kind, fields):
    expected = Window(kind=kind, **{"size_ms": 1000, "advance_ms": 1000, **fields})
    assert one(f"SELECT 1 FROM s WINDOW {written} GROUP BY k").window.window == expected


def plain(value):
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if isinstance(value, Name):
        return value.text
    return value.span.text if isinstance(value, tree.Node) else value


@pytest.mark.parametrize(
    ("text", "kind", "fields"),
    [
        ("INSERT INTO s (a) VALUES (1), (-2)", tree.InsertValues, ["S", ["A"], [["1"], ["-2"]]]),
        (
            "INSERT INTO s WITH (query_id='q') SELECT * FROM r",
            tree.InsertSelect,
            ["S", "SELECT * FROM r", ["query_id='q'"]],
        ),
        ("ALTER TABLE t ADD COLUMN a INT, ADD b INT", tree.Alter, ["T", True, ["a INT", "b INT"]]),
        ("DROP STREAM IF EXISTS s DELETE TOPIC", tree.Drop, ["S", False, True, True, False]),
        ("DROP TABLE t", tree.Drop, ["T", True, False, False, False]),
        ("CREATE TYPE IF NOT EXISTS t AS INT", tree.CreateType, ["T", "INT", True]),
        ("DROP TYPE IF EXISTS t", tree.DropType, ["T", True]),
        ("TERMINATE csas_x_0", tree.ControlQuery, ["TERMINATE", "CSAS_X_0"]),
        ("PAUSE ALL", tree.ControlQuery, ["PAUSE", None]),
        ("RESUME `my-query`", tree.ControlQuery, ["RESUME", "my-query"]),
        ("LIST ALL TOPICS EXTENDED", tree.Show, ["TOPICS", True, True]),
        ("SHOW variables", tree.Show, ["VARIABLES", False, False]),
        ("DESCRIBE TABLES", tree.Show, ["TABLES", True, False]),
        ("DESCRIBE s EXTENDED", tree.Describe, ["S", True]),
        ("DESCRIBE EXTENDED s", tree.Describe, ["S", True]),
        ("DESCRIBE connector", tree.Describe, ["CONNECTOR", False]),
        ("DESCRIBE FUNCTION abs", tree.DescribeFunction, ["ABS"]),
        ("EXPLAIN ctas_t_1", tree.Explain, ["CTAS_T_1"]),
        ("EXPLAIN SELECT a FROM s", tree.Explain, ["SELECT a FROM s"]),
        ("EXPLAIN INSERT INTO t SELECT a FROM s", tree.Explain, ["INSERT INTO t SELECT a FROM s"]),
        ("PRINT myTopic", tree.Print, ["myTopic", False, 1, None]),
        ("PRINT 'a-b' FROM BEGINNING SAMPLE 2 LIMIT 3", tree.Print, ["a-b", True, 2, 3]),
        ("SET 'a.b' = 'c'", tree.SetProperty, ["a.b", "c"]),
        ("UNSET 'a.b'", tree.SetProperty, ["a.b", None]),
        ("DEFINE size = '''x'''", tree.Define, ["SIZE", "'x'"]),
        ("UNDEFINE size", tree.Define, ["SIZE", None]),
        ("ASSERT VALUES t (a) VALUES (1)", tree.AssertValues, ["T", ["A"], ["1"], False]),
        ("ASSERT NULL VALUES t KEY (1)", tree.AssertValues, ["T", [], ["1"], True]),
        ("ASSERT TABLE t (a INT)", tree.AssertSource, ["TABLE t (a INT)"]),
        ("ASSERT NOT EXISTS TOPIC t TIMEOUT 1 SECOND", tree.AssertExists, ["t", False, [], 1000]),
        ("ASSERT SCHEMA SUBJECT 't-value' ID 3", tree.AssertSchema, ["t-value", 3, True, None]),
    ],
)
def test_a_statement_fills_its_node(text, kind, fields):
    node = one(f"{text};")
    assert (type(node), node.span.text) == (kind, text)
    assert [plain(getattr(node, f)) for f in node.__struct_fields__ if f != "span"] == fields
