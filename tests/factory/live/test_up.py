import json
from contextlib import closing
from hashlib import sha256
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from factory.plant import encoded, infra, ms, reading
from servers.process import HOST, wait_until

from tailrace.factory.contract.times import parse_time, system_clock
from tailrace.mqtt import MqttAddress, Publisher


def test_the_reply_says_which_lines_were_refused_and_why(up):
    server = up()
    receipt = server.post(reading(0), b"", b"nonsense", infra(0), reading(3, factory="../x"))
    assert (receipt["accepted"], receipt["refused"], receipt["lines"]) == (2, 2, 5)
    assert [it["line"] for it in receipt["refusals"]] == [3, 5]
    assert "factory_id" in receipt["refusals"][1]["reason"]
    server.kill()  # What was answered has been committed.
    assert [it["factory_id"] for it in server.show("latest")] == ["north"]
    assert "nonsense" in [it["message"] for it in server.show("refused")]


def test_lines_are_numbered_across_commits(up):
    receipt = up().post(*map(reading, range(3000)), b"{}")
    assert (receipt["accepted"], receipt["refusals"][0]["line"]) == (3000, 3001)


def test_a_large_fleets_lines_are_all_taken_and_numbered(up):
    messages = [reading(3 * n, factory=f"f{number}") for n in range(20) for number in range(120)]
    receipt = up().post(*messages[:1500], b"{}", *messages[1500:], b"{}")
    assert (receipt["accepted"], receipt["lines"]) == (2400, 2402)
    assert [it["line"] for it in receipt["refusals"]] == [1501, 2402]


def test_one_factorys_messages_do_not_make_anothers_late(up, tmp_path):
    (script := tmp_path / "own.sql").write_text(
        "CREATE TABLE seen AS SELECT factory_id, COUNT(*) AS n FROM factory_state"
        " WINDOW TUMBLING (SIZE 3 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY factory_id;"
    )
    server = up(script)
    server.post(*(reading(3 * n, factory=it) for n in range(5) for it in ("north", "south")))
    wait_until(lambda: len(server.message_ids()) == 10)
    assert len(server.rows("SELECT * FROM seen;")) == 10


def test_the_servers_guard_and_limits_cover_the_factorys_routes(up):
    server = up("--max-bulk-bytes", 10, environment={"TAILRACE_TOKEN": "a-token-for-this-test"})
    [body] = encoded(reading(0))
    assert server.call("/factory/messages", body)[0] == 401
    server.headers = {"Authorization": "Bearer a-token-for-this-test"}
    assert server.call("/factory/messages", body, Origin="http://other.example")[0] == 403
    assert server.call("/factory/messages", body)[0] == 413
    assert server.show("latest") == []


def test_a_script_sees_each_message_once_over_restarts(up, tmp_path):
    (script := tmp_path / "own.sql").write_text(
        "CREATE TABLE seen AS SELECT factory_id, COUNT(*) AS messages,"
        " COUNT(pressure_hpa) AS pressures FROM factory_state GROUP BY factory_id;"
    )
    server = up(script)
    server.post(reading(0), reading(3, pressure=None), reading(0))
    server.kill()
    server.start().post(reading(0), reading(3, pressure=None), reading(6))
    server.restart()
    assert server.rows("SELECT * FROM seen;") == [["north", 3, 2]]


def test_a_message_must_agree_with_its_topic(up, mosquitto):
    server = up("--mqtt", mosquitto.url())
    topics = "aegis/south/factory_state", "aegis/north/infra_state", "aegis/north/factory_state"
    with Publisher(MqttAddress.parse(mosquitto.url())) as publisher:
        for topic, body in zip(topics, encoded(*map(reading, range(3))), strict=True):
            publisher.publish(topic, body, topic)
        publisher.flush(10)
    assert wait_until(server.message_ids) == [reading(2)["message_id"]]
    reasons = {it["position"]: it["reason"] for it in server.show("refused")}
    assert ("factory_id" in reasons[topics[0]], "source_type" in reasons[topics[1]]) == (True, True)


def test_the_simulation_has_hours_of_history_once_and_then_goes_on(up):
    server = up("--simulate")
    graph = server.show("graph", "factory-b")
    assert len(graph) >= 35 and {it["quality"]["source_count"] for it in graph[1:]} == {100}
    server.stop()
    assert (server.process.returncode, "Traceback" in server.log()) == (0, False)
    snapshots, stopped_ms = len(server.show("history", "factory-a")), system_clock()
    server.start()
    wait_until(lambda: parse_time(server.show("latest")[0]["last_factory_state_at"]) > stopped_ms)
    assert len(server.show("history", "factory-a")) < snapshots + 100
    ids = server.message_ids()
    assert len(ids) == len(set(ids)) > 12_000
    query = "SELECT quality->source_count FROM factory_graph WHERE factory_id = 'factory-b';"
    assert server.rows(query)[1 : len(graph)] == [[100]] * (len(graph) - 1)


def test_an_upload_url_takes_only_its_own_image(up):
    server, image = up(), b"an image"
    asked = {
        "factory_id": "factory-a",
        "node_id": "pi",
        "filename": "a.png",
        "content_type": "image/png",
        "size_bytes": len(image),
        "sha256": sha256(image).hexdigest(),
        "source_timestamp": "2026-06-08T10:00:00Z",
        "event_type": "FIRE",
    }
    assert server.call("/image-snapshot/presign", asked | {"factory_id": "other"})[0] == 400
    _, grant = server.call("/image-snapshot/presign", json.dumps(asked).encode())
    path = grant["upload_url"].removeprefix(server.url)

    def put(path, body):
        with closing(HTTPConnection(HOST, server.port)) as connection:
            connection.request("PUT", path, body, grant["required_headers"])
            return connection.getresponse().status

    tries = (path, b"another!"), (path, image * 2), (path[:-1], image), (path, image)
    assert [put(*it) for it in tries] == [403, 413, 403, 200]


def test_a_fire_reaches_the_webhook(up):
    posts = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer((HOST, 0), Webhook) as receiver:
        server = up(environment={"ALERT_WEBHOOK_URL": f"http://{HOST}:{receiver.server_port}/"})
        now = (system_clock() - ms(0)) // 1000
        server.post(infra(now), reading(now, fire=0.99))
        receiver.timeout = 20
        receiver.handle_request()
    assert "north" in posts[0]["text"]


def test_the_documented_script_runs_on_the_simulated_history(up, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "factory.md").read_text()
    (script := tmp_path / "own.sql").write_text(page.split("```sql\n")[1].split("```")[0])
    server = up(script, "--simulate")
    query = "SELECT quality->source_count FROM hourly WHERE factory_id = 'factory-c';"
    wait_until(lambda: server.rows(query).count([1200]) >= 2)


def test_a_start_without_the_broker_fails_and_names_it(up, mosquitto):
    mosquitto.stop()
    with pytest.raises(AssertionError, match=f"{HOST}:{mosquitto.port}") as failure:
        up("--mqtt", mosquitto.url())
    assert "Traceback" not in str(failure.value)
