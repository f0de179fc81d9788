import random

import pytest
from plan.planning import planned, plant, run

from tailrace.model.errors import AnalysisError
from tailrace.model.types import BIGINT, STRING
from tailrace.plan import steps
from tailrace.plan.explain import explain
from tailrace.plan.queries.lags import MAX_LAGS
from tailrace.plan.terms import Value, free_slots


def pushed(select):
    return planned(f"SELECT {select} EMIT CHANGES;").query


@pytest.mark.parametrize(
    ("select", "order"),
    [
        (
            "EXPLODE(codes), LAG(level) OVER () FROM alarms WHERE level > 1 PARTITION BY level",
            "Scan Filter Lag Rekey Explode",
        ),
        (
            "SUM(ts - LAG(ts) OVER (PARTITION BY dev)) FROM readings WHERE watts > 0 "
            "GROUP BY dev HAVING COUNT(*) > 1",
            "Scan Filter Lag Aggregate Filter",
        ),
        ("LAG(ts) OVER (), LAG(ts, 1) OVER (), LAG(ts, 2) OVER () FROM readings", "Scan Lag Lag"),
        (
            "ts FROM readings JOIN alarms WITHIN 1 HOUR ON ts = level JOIN sites ON watts = id",
            "Scan Scan StreamJoin Scan LookupJoin",
        ),
        (
            "city FROM devices JOIN sites ON id = site JOIN owners ON dev = device",
            "Scan Scan ForeignKeyJoin Scan TableJoin",
        ),
    ],
)
def test_clauses_become_steps_in_this_order(select, order):
    names = [type(step).__name__ for step in steps.all_steps(pushed(select).root)]
    assert names == order.split()


def test_equal_aggregate_calls_share_a_slot_unless_their_filters_differ():
    query = pushed(
        "SUM(ts), SUM(readings.ts), SUM(ts) FILTER (WHERE watts > 0) FROM readings "
        "GROUP BY dev HAVING SUM(ts) > 0"
    )
    plain, filtered = query.root.input.calls
    assert [output.term for output in query.outputs] == [plain.slot, plain.slot, filtered.slot]


def test_join_terms_are_widened_to_one_type():
    join = pushed("ts FROM readings JOIN sites ON id = ts").root
    assert join.left_on.type == join.right_on.type == join.key[0].type == BIGINT


def test_later_table_join_reads_the_key_of_the_earlier_one():
    catalog = plant()
    run("CREATE TABLE copies AS SELECT dev AS k, model AS m FROM devices;", catalog)
    script = "SELECT m FROM devices JOIN owners ON dev = device JOIN copies ON device = k"
    join = run(f"{script} EMIT CHANGES;", catalog).query.root
    assert join.left_on is join.left.key[0]


def test_insert_gives_the_target_columns_in_their_order_and_types():
    action = planned(
        "CREATE STREAM s (total BIGINT, dev STRING KEY) WITH (kafka_topic='s', format='JSON');"
        "INSERT INTO s WITH (query_id='fill') SELECT dev, watts AS total FROM readings;"
    )
    outputs = [(output.name, output.term.type) for output in action.query.outputs]
    assert (action.query_id, outputs) == ("FILL", [("TOTAL", BIGINT), ("DEV", STRING)])


def test_values_are_typed_as_their_columns_and_rowtime_is_kept_apart():
    (row,) = planned("INSERT INTO alarms (level, rowtime) VALUES (2, 1000);").rows
    assert (row.values, row.time) == ({"LEVEL": Value(BIGINT, 2)}, Value(BIGINT, 1000))


@pytest.mark.parametrize(
    ("where", "keys"),
    [
        ("a = 1 AND 'x' = b AND v > 0", ((1, "x"),)),
        ("a IN (1, 2, 1) AND b = 'x'", ((1, "x"), (2, "x"))),
        ("(a = 1 OR a = 2) AND b = 'x'", ((1, "x"), (2, "x"))),
        ("a = 1", None),
        ("a = 1 AND b = 'x' OR v = 1", None),
        ("a = v AND b = 'x'", None),
        ("a = 1.5 AND b = 'x'", None),
        ("a NOT IN (1) AND b = 'x'", None),
    ],
)
def test_pull_query_looks_up_keys_only_if_where_pins_them_all(where, keys):
    action = planned(
        "CREATE SOURCE TABLE t (a BIGINT PRIMARY KEY, b STRING PRIMARY KEY, v INT) "
        f"WITH (kafka_topic='t', format='JSON'); SELECT * FROM t WHERE {where};"
    )
    assert action.requests[0].keys == keys


def test_thousands_of_columns_keep_their_order():
    names = [f"C{number}" for number in range(2000)]
    sums = ", ".join(f"SUM({name}) AS {name}" for name in names)
    table = planned(
        f"CREATE STREAM s (k INT KEY, {' INT, '.join(names)} INT) "
        f"WITH (kafka_topic='s', format='JSON'); CREATE TABLE t AS SELECT k, {sums} FROM s "
        "GROUP BY k;"
    ).source
    assert [column.name for column in table.value_columns] == names


def test_too_many_lags_are_refused_with_the_limit():
    lags = ", ".join(f"LAG(ts, {back + 1}) OVER ()" for back in range(MAX_LAGS + 1))
    with pytest.raises(AnalysisError, match=f"at most {MAX_LAGS}"):
        pushed(f"{lags} FROM readings")


def provided(step):
    """Return the slots that a step hands on."""
    own = {*step.key, *(step.bounds or ()), *(call.slot for call in getattr(step, "calls", ()))}
    if isinstance(step, steps.Scan):
        return {*own, *step.columns, step.time, step.partition, step.offset}
    if isinstance(step, steps.Lag):
        own.add(step.slot)
    hidden = isinstance(step, steps.Aggregate)
    return own if hidden else own.union(*map(provided, steps.inputs(step)))


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_clauses_is_refused_or_reads_only_what_its_steps_provide(seed):
    choose, catalog, accepted = random.Random(seed).choice, plant(), 0
    items = ["*", "r.dev", "r.rowtime", "windowend", "COUNT(*)", "EXPLODE(ARRAY[1])", "1"]
    items += ["LAG(r.dev) OVER ()", "COUNT(LAG(r.dev) OVER ())", "UCASE(r.dev)"]
    clauses = [
        ["readings r", "devices r", "peaks r", "hours r"],
        ["", "", "LEFT JOIN owners ON r.dev = device", "FULL JOIN owners ON r.dev = device"],
        ["", "", "WINDOW TUMBLING (SIZE 1 DAY)"],
        ["", "WHERE r.dev > 'a'"],
        ["", "GROUP BY r.dev", "GROUP BY UCASE(r.dev), 1", "PARTITION BY UCASE(r.dev)"],
    ]
    for _ in range(300):
        text = f"{choose(items)}, {choose(items)} FROM {' '.join(map(choose, clauses))}"
        try:
            query = run(f"SELECT {text} EMIT CHANGES;", catalog).query
        except AnalysisError as error:
            assert error.span and error.fix, text
            continue
        accepted += 1
        read = {slot for output in query.outputs for slot in free_slots(output.term)}
        assert read <= provided(query.root), text
    assert accepted > 10


def test_explain_shows_outputs_then_steps_down_to_the_scans():
    query = pushed(
        "model, SUM(watts) AS total FROM readings r LEFT JOIN devices d ON r.dev = d.dev "
        "WINDOW HOPPING (SIZE 1 HOUR, ADVANCE BY 5 MINUTES) WHERE watts > 0 GROUP BY model"
    )
    assert explain(query).splitlines() == [
        "Output table",
        "| MODEL STRING KEY",
        "| TOTAL BIGINT = SUM(watts)",
        "  Aggregate by DEVICES.MODEL",
        "  | window: HOPPING (SIZE 1 HOUR, ADVANCE BY 5 MINUTES)",
        "  | emit: CHANGES",
        "  | SUM(watts): BIGINT",
        "    Filter READINGS.WATTS > 0",
        "      Lookup join (LEFT) on READINGS.DEV = DEVICES.DEV",
        "      | key: ROWKEY",
        "      | state: unbounded, each row of the table",
        "        Scan stream READINGS, topic 'readings'",
        "        | key: DEV",
        "        | time: TS",
        "        Scan table DEVICES, topic 'devices'",
        "        | key: DEV",
    ]
