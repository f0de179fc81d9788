"""The command itself, with a real broker, files and HTTP."""

import json
import random
import subprocess
import sys
import time

from servers.process import wait_until

from tailrace.mqtt import MqttAddress, Publisher

COUNTS = "SELECT device, SUM(n) FROM signals_{} GROUP BY device ORDER BY device;"


def publish(broker, messages):
    with Publisher(MqttAddress.parse(broker.url())) as publisher:
        for topic, payload in messages:
            publisher.publish(topic, json.dumps(payload).encode())
        assert not any(receipt.refusal for receipt in publisher.flush())


def test_a_kill_loses_and_doubles_nothing(start_mosquitto, start_server):
    broker, first_ms = start_mosquitto(settings=["log_type subscribe"]), int(time.time()) * 1000
    server = start_server(command=("watch", broker.url("plant/#")))
    wait_until(lambda: "plant/#" in broker.log())

    def messages(steps):
        timed = [("plant/press", {"ts": first_ms - step * 1000, "amps": step}) for step in steps]
        return timed + [("plant/boiler/temp", 80)] * len(steps)

    publish(broker, messages(range(1)))
    wait_until(
        lambda: server.rows(COUNTS.format("5m")) == [["plant/boiler", 1], ["plant/press", 1]]
    )
    for start in (1, 1001):
        publish(broker, messages(range(start, start + 1000)))
        server.kill()
        server.start()
    publish(broker, [*messages(range(2001))[:2001], ("plant/end/x", 1)])  # The press sends again.
    wait_until(lambda: ["plant/end", 1] in server.rows(COUNTS.format("1h")))
    wanted = [["plant/boiler", 2001], ["plant/end", 1], ["plant/press", 2001]]
    assert server.rows(COUNTS.format("5m")) == server.rows(COUNTS.format("1h")) == wanted


def test_an_old_file_in_any_order_is_charted_once_and_raises_no_alert(tmp_path, start_server):
    lines = [f"2019-06-01T{n // 60:02}:{n % 60:02}:00Z,kiln,{n}" for n in range(180)]
    random.Random(1).shuffle(lines)
    (export := tmp_path / "export.csv").write_text("\n".join(["time,device,temp", *lines, ""]))
    (own := tmp_path / "own.sql").write_text(
        "CREATE TABLE peaks AS SELECT device, MAX(value) AS peak FROM signals GROUP BY device;"
    )
    server = start_server(command=("watch", export, own))
    hours = "SELECT n, expected, lo, hi FROM signals_1h ORDER BY WINDOWSTART;"
    wanted = [[60, 60, 0, 59], [60, 60, 60, 119], [60, 60, 120, 179]]
    wait_until(lambda: server.rows(hours) == wanted)
    server.restart()
    assert server.rows(hours) == wanted
    assert server.rows("SELECT DISTINCT n, expected FROM signals_5m;") == [[5, 5]]
    assert server.rows("SELECT * FROM peaks;") == [["kiln", 179]]
    assert server.call("/alerts/episodes?state=firing")[1]["total"] == 0


def test_refused_signals_show_in_the_log_the_metrics_and_the_description(start_server):
    server = start_server("--max-signals", 2, "--device", "it's {2}", command=("watch",))
    for number in range(5):
        server.call(f"/topics/signals/plant/{number}", b'{"t": 1}')
    server.restart()
    server.call("/topics/signals/plant/9", b'{"t": 1}')
    assert server.rows("SELECT device FROM signals_latest ORDER BY 1;") == [["it's 0"], ["it's 1"]]
    assert server.rows("SELECT reason FROM KSQL_PROCESSING_LOG;") == [["refused"]] * 4
    assert server.metrics()['series_refused_records_total{source="SIGNALS",topic="signals"}'] == 4
    [described] = server.ksql("DESCRIBE signals EXTENDED;")
    assert described["sourceDescription"]["skipped"]["refused"] == 4


def test_the_printed_script_runs_on_serve(tmp_path, start_server):
    command = [sys.executable, "-m", "tailrace", "watch", "--print-sql"]
    (script := tmp_path / "watch.sql").write_bytes(subprocess.check_output(command))
    server = start_server(script)
    server.call("/topics/signals/plant/press/amps", b"31.5")
    assert server.rows("SELECT device, signal, value FROM signals_latest;") == [
        ["plant/press", "amps", 31.5]
    ]
