"""The JSON behind the charts of any stream or table."""

import json
import random
from urllib.parse import quote

import pytest
from servers.tailrace import Tailrace

T0 = 1_700_000_000_000
ODD = "<b>it's ${x}/`ü`</b>"
_STREAM = """CREATE STREAM {name} ({columns}, t BIGINT)
  WITH (kafka_topic='{name}', format='JSON', timestamp='t');"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Tailrace(tmp_path_factory.mktemp("charts")) as started:
        yield started


@pytest.fixture
def stream(server, request):
    def create(columns, rows):
        name = request.node.originalname.upper()
        server.ksql(_STREAM.format(name=name, columns=columns))
        server.insert(name, [row | {"t": T0 + row["t"]} for row in rows])
        return name

    return create


def ask(server, path, status=200, **question):
    got, reply = server.call(f"/charts/{path}?q={quote(json.dumps(question))}")
    assert got == status, reply
    return reply


def tracks(server, source, **question):
    found = ask(server, "series", source=source, **question)["series"]["tracks"]
    return {(*track["key"], track["name"]): track for track in found}


def test_every_pixel_keeps_its_lowest_and_highest_value(server, stream):
    dice = random.Random(1)
    rows = [{"v": dice.gauss(0, 1) ** 3, "t": dice.randrange(100_000)} for _ in range(5000)]
    name = stream("v DOUBLE", rows)
    for pixels in 10, 100, 1000:
        points = tracks(server, name, from_ms=T0, to_ms=T0 + 100_000, pixels=pixels)["V",]["points"]
        step, stored, drawn = 100_000 // pixels, {}, {}
        for row in rows:
            stored.setdefault(row["t"] // step, []).append(row["v"])
        for time, value in points:
            drawn.setdefault(int(time - T0) // step, []).append(value)
        assert {cell: (min(it), max(it)) for cell, it in drawn.items()} == {
            cell: (min(it), max(it)) for cell, it in stored.items()
        }
        assert len(points) <= 4 * pixels
        assert [time for time, _ in points] == sorted({time for time, _ in points})


def test_values_of_one_millisecond_are_all_within_the_line(server, stream):
    name = stream("v INT", [{"v": v, "t": 0} for v in (12, -500, 900, 13)])
    assert [v for _, v in tracks(server, name)["V",]["points"]] == [12, -500, 900, 13]


def test_old_data_opens_at_its_own_range_with_a_line_for_each_key(server, stream):
    rows = [{"m": m, "s": {"v": i}, "t": i * 1000} for i in range(50) for m in (ODD, "b", None)]
    name = stream("m STRING, s STRUCT<v DECIMAL(4, 1)>", rows)
    reply = ask(server, "series", source=name)
    assert reply["keys"] == [[""], [ODD], ["b"]]
    assert T0 - 5000 < reply["series"]["from_ms"] < T0 < T0 + 49_000 < reply["series"]["to_ms"]
    for key in ODD, "":
        (track,) = tracks(server, name, keys=[[key]]).values()
        assert (track["key"], track["name"], len(track["points"])) == ([key], "S->V", 50)
    assert ask(server, "series", source=name, search="IT'S $")["keys"] == [[ODD]]


def test_a_steady_source_has_gaps_and_an_irregular_one_has_steps(server, stream):
    steady = [{"k": "steady", "v": 1, "t": t * 1000} for t in (*range(30), *range(90, 120))]
    changes = [{"k": "changes", "v": 1, "t": t * 1000} for t in (0, 1, 9, 60, 62, 110)]
    found = tracks(server, stream("k STRING KEY, v INT", steady + changes))
    assert (found["steady", "V"]["gap_ms"], found["changes", "V"]["gap_ms"]) == (3500, None)


def test_a_state_shorter_than_a_pixel_still_has_a_band(server, stream):
    rows = [{"s": "fault" if t == 555 else "run", "ok": t < 500, "t": t} for t in range(1000)]
    name = stream("s STRING, ok BOOLEAN", rows)
    found = tracks(server, name, by=[], from_ms=T0, to_ms=T0 + 1000, pixels=10)
    spans = {k: [(a - T0, b - T0, *rest) for a, b, *rest in v["bands"]] for k, v in found.items()}
    assert spans["S",] == [
        (0, 500, "run", False),
        (500, 599, "fault / run", True),
        (599, 999, "run", False),
    ]
    assert spans["OK",] == [(0, 500, "true", False), (500, 999, "false", False)]


def test_tables_are_drawn_from_their_windows_or_their_updates(server, stream):
    name = stream("k STRING KEY, v INT", [])
    server.ksql(f"""
      CREATE TABLE peaks AS SELECT k, MAX(v) AS v FROM {name}
        WINDOW HOPPING (SIZE 20 SECONDS, ADVANCE BY 10 SECONDS) GROUP BY k;
      CREATE TABLE stock (k STRING PRIMARY KEY, v INT) WITH (kafka_topic='stock', format='JSON');
      INSERT INTO stock (rowtime, k, v) VALUES ({T0}, 'a', 1), ({T0 + 9000}, 'a', 2);""")
    server.insert(name, [{"k": "a", "v": v, "t": T0 + t} for v, t in ((5, 1000), (7, 11_000))])
    points = tracks(server, "PEAKS")["a", "V"]["points"]
    assert points == [[T0 - 10_000, 5], [T0, 7], [T0 + 10_000, 7]]
    assert tracks(server, "STOCK")["a", "V"]["points"] == [[T0, 1], [T0 + 9000, 2]]


def test_a_row_that_was_deleted_keeps_its_earlier_updates(server, stream):
    name = stream("k STRING KEY, v INT", [{"k": "a", "v": 1, "t": t} for t in range(4)])
    server.ksql(f"CREATE TABLE few AS SELECT k, SUM(v) n FROM {name} GROUP BY k HAVING SUM(v) < 3;")
    assert tracks(server, "FEW")["a", "N"]["points"] == [[T0, 1], [T0 + 1, 2]]


def test_the_download_has_every_record_and_no_formula(server, stream):
    name = stream("k STRING KEY, v INT", [{"k": "=1+1", "v": v, "t": v} for v in range(100)])
    sql = ask(server, "series", source=name, pixels=10)["series"]["sql"]
    with server.open(f"/sql?format=csv&q={quote(sql)}") as reply:
        lines = reply.read().decode().splitlines()
    assert lines[:2] == ["time,K,V", "2023-11-14T22:13:20.000Z,'=1+1,0"]
    assert len(lines) == 101


@pytest.mark.parametrize(
    ("rule", "episodes"),
    [
        ({"test": "above", "limit": 90}, [(10, 20), (30, 40), (100, None)]),
        ({"test": "above", "limit": 90, "clear_at": 85}, [(10, 40), (100, None)]),
        ({"test": "above", "limit": 90, "for_ms": 15_000}, [(115, None)]),
        ({"test": "below", "limit": -1e300}, []),
        ({"test": "silent", "for_ms": 50_000}, [(90, 100), (150, None)]),
    ],
)
def test_a_rule_is_tried_on_history_and_can_be_created(server, rule, episodes):
    values = {30: 95, 0: 20, 10: 95, 20: 88, 40: 20, 100: 99}  # They arrive out of order.
    rows = [{"state": ODD, "v": v, "t": T0 + t * 1000} for t, v in values.items()]
    server.ksql(_STREAM.format(name="tried", columns="state STRING, v DOUBLE"))
    server.insert("tried", [*rows, {"state": "other", "v": 99, "t": T0}])
    where = {"source": "TRIED", "column": "V", "by": ["STATE"], "where": {"STATE": ODD}}
    trial = ask(server, "trial", **where, **rule, name=ODD, from_ms=T0, to_ms=T0 + 200_000)
    times = [(it["fired_ms"], it["resolved_ms"]) for it in trial["episodes"]]
    assert times == [(T0 + a * 1000, b and T0 + b * 1000) for a, b in episodes]
    assert (trial["records"], trial["total"]) == (6, len(episodes))
    server.ksql(trial["sql"])
    assert [it["NAME"] for it in server.ksql("SHOW ALERTS;")[0]["alerts"]] == [ODD]
    server.ksql("DROP ALERT `<b>it's $${x}/``ü``</b>`; DROP STREAM tried DELETE TOPIC;")


def test_a_wrong_question_is_refused_with_its_cause(server, stream):
    name = stream("v INT", [])
    assert tracks(server, name)["V",]["points"] == []
    assert "no stream or table nope" in ask(server, "series", 404, source="nope")["cause"]
    assert "no column W" in ask(server, "series", 404, source=name, columns=["W"])["cause"]
    assert "pixels" in ask(server, "series", 400, source=name, pixels=10**9)["cause"]
    rule = {"source": name, "column": "V", "name": "a", "from_ms": 0, "to_ms": 1}
    assert "a number" in ask(server, "trial", 400, **rule, test="above", limit="x")["cause"]
    assert server.call("/charts/series?q=%7B")[0] == 400
