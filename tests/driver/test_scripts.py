"""Start-up scripts, run again and again on one data folder."""

import pytest

import tailrace
from tailrace.engine.scripts.runner import run_scripts
from tailrace.model.errors import AnalysisError, ParseError, Script

S = "CREATE STREAM s (k STRING KEY, v INT) WITH (kafka_topic='s', value_format='JSON');"
T = "CREATE STREAM t (k STRING KEY, v INT) WITH (kafka_topic='t', value_format='JSON');"
SUMS = "TABLE sums AS SELECT k, SUM(v) AS total FROM s WHERE v > {} GROUP BY k;"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def start(tmp_path):
    def start(script, values=(), show="SHOW STREAMS", **variables):
        with tailrace.connect(tmp_path) as db:
            run_scripts(db.engine, [Script("q.sql", script)], variables)
            if values:
                db.insert("s", [{"k": "a", "v": v} for v in values])
            return [next(iter(row.values())) for row in db.query(show)]

    return start


def test_inserts_follow_queries_and_happen_once_each(start):
    insert = "INSERT INTO s VALUES ('a', 1);"
    script = f"{S} {insert} {insert} CREATE {SUMS.format(0)}"
    assert start(script, show="SELECT total FROM sums") == [2]
    assert start(script, show="SELECT total FROM sums") == [2]
    assert start(script + insert, show="SELECT total FROM sums") == [3]


def test_layout_case_and_comments_are_no_edit(start):
    start(S)
    assert start(S.replace("CREATE STREAM", "create -- why\n  stream")) == ["S"]


@pytest.mark.parametrize("edit", [{"least": "5"}, {"least": "0.5"}])
def test_edited_create_points_to_or_replace(start, edit):
    script = f"{S} CREATE {SUMS.format('${least}')}"
    start(script, least="0")
    with pytest.raises(AnalysisError, match=r"(?s)already has table SUMS.*CREATE OR REPLACE"):
        start(script, **edit)


def test_or_replace_can_go_back_to_an_earlier_definition(start):
    scripts = [f"{S} CREATE OR REPLACE {SUMS.format(least)}" for least in (0, 5, 0)]
    assert [start(each, [1, 10], "SELECT total FROM sums") for each in scripts] == [
        [11],
        [21],
        [32],
    ]


def test_removing_a_replacement_restores_the_definition_before_it(start):
    first = f"{S} CREATE OR REPLACE {SUMS.format(0)}"
    start(f"{first} CREATE OR REPLACE {SUMS.format(5)}")
    assert start(first, [1], "SELECT total FROM sums") == [1]


def test_drop_is_not_repeated(start):
    script = f"{S} DROP TABLE IF EXISTS sums DELETE TOPIC; CREATE {SUMS.format(0)}"
    start(script, [1])
    assert start(script, [1], "SELECT total FROM sums") == [2]


def test_types_alter_and_control_statements_are_not_repeated(start):
    script = f"""CREATE TYPE pair AS ARRAY<INT>; {S} ALTER STREAM s ADD COLUMN p pair; {T}
        CREATE STREAM gone AS SELECT * FROM s; TERMINATE CSAS_GONE_0; DROP STREAM gone;"""
    assert start(script) == start(script) == ["S", "T"]


def test_source_that_was_dropped_elsewhere_is_made_again(start):
    start(S)
    assert start("DROP STREAM s;") == []
    assert start(S) == ["S"]


def test_source_that_the_library_made_with_the_same_statement_stands(start, tmp_path):
    with tailrace.connect(tmp_path) as db:
        db.execute(S)
    assert start(S) == ["S"]


def test_insert_into_runs_once_and_an_edit_takes_its_place(start):
    scripts = [f"{S} {T} INSERT INTO t SELECT k, v * {n} AS v FROM s;" for n in (1, 1, 10)]
    assert [start(each, [1], "SELECT v FROM t") for each in scripts][-1] == [1, 1, 10]


def test_syntax_error_changes_nothing(start):
    with pytest.raises(ParseError):
        start(f"{S} CREATE nonsense;")
    assert start("") == []


def test_bare_query_has_one_hidden_stream_and_only_if_it_has_state(start):
    counts = S + "SELECT k, COUNT(*) + {} AS n FROM s GROUP BY k EMIT CHANGES;"
    first, again, edited = (start(counts.format(n)) for n in (0, 0, 1))
    assert first == again != edited
    assert len(first) == len(edited) == 2
    assert start(S + "SELECT * FROM s;") == edited
    assert start(S + "SELECT * FROM s EMIT CHANGES;") == ["S"]


LIMITS = """CREATE TABLE limits (k STRING PRIMARY KEY, most INT)
    WITH (kafka_topic='limits', value_format='JSON');
    CREATE TABLE shown AS SELECT k, most FROM limits;"""
MOST = "SELECT most FROM shown WHERE k = 'a'"


def limits(*values, key="a"):
    return "".join(f"INSERT INTO limits VALUES ('{key}', {value});" for value in values)


@pytest.mark.parametrize(
    "edits",
    [
        [(90,), (120,), (90,)],
        [(90, 100), (95, 100), (95,), (95, 100), (100, 95), (100, 95, 100)],
    ],
)
def test_insert_into_a_table_runs_when_it_differs_from_the_previous_runs(start, edits):
    assert [start(LIMITS + limits(*each), show=MOST) for each in edits] == [[e[-1]] for e in edits]


def test_clients_row_stays_until_the_scripts_insert_of_that_key_changes(start, tmp_path):
    start(LIMITS + limits(90) + limits(1, key="b"))
    with tailrace.connect(tmp_path) as db:
        db.execute(limits(70))
    assert start("", show=MOST) == [70]
    assert start(LIMITS + limits(2, key="b") + limits(90), show=MOST) == [70]
    assert start(LIMITS, show=MOST) == [70]
    assert start(LIMITS + limits(90), show=MOST) == [90]


def test_table_that_is_made_anew_gets_the_scripts_rows(start):
    start(LIMITS + limits(90))
    start("DROP TABLE shown DELETE TOPIC; DROP TABLE limits DELETE TOPIC;")
    assert start(LIMITS + limits(90), show=MOST) == [90]


def test_insert_into_a_table_that_has_since_gained_a_column_is_no_error(start):
    script = f"{LIMITS} {limits(90)} ALTER TABLE limits ADD COLUMN least INT;"
    assert start(script, show=MOST) == start(script, show=MOST) == [90]


def test_insert_into_a_table_that_format_1_carried_out_is_not_repeated(start, tmp_path):
    start(LIMITS + limits(90))
    with tailrace.connect(tmp_path) as db, db.engine.transaction() as engine:
        db.execute(limits(70))
        history = engine.backend.catalog_store.script_history
        newer = [key for key in history if key[0] in ("script keys of", "last insert of")]
        assert [history.pop(key) for key in newer]
    found = [start(LIMITS + limits(most), show=MOST) for most in (90, 90, 120, 90)]
    assert found == [[70], [70], [120], [90]]


COPIES = [f"INSERT INTO t SELECT k, v * {n} AS v FROM s;" for n in (1, 10)]


@pytest.mark.parametrize(("left", "added"), [("", []), (COPIES[1], [20])])
def test_removed_insert_into_stops_and_runs_again_when_it_is_back(start, left, added):
    start(S + T + COPIES[0] + left)
    with pytest.warns(UserWarning, match="no longer has it"):
        assert start(S + T + left, [2], "SELECT v FROM t") == added
    assert 3 in start(S + T + COPIES[0] + left, [3], "SELECT v FROM t")


def test_scripts_that_do_not_fill_its_target_leave_an_insert_into_running(start):
    start(S + T + COPIES[0])
    assert start(S, [1], "SELECT v FROM t") == [1]


def test_removed_insert_into_may_also_be_terminated(start):
    start(S + T + COPIES[0])
    assert start(f"{S} {T} TERMINATE INSERTQUERY_0;", [1], "SELECT v FROM t") == []
