import json
import time

from formats.sparkplug_payloads import payload
from formats.unpacked import declaration
from paho.mqtt.publish import multiple
from servers.process import HOST, wait_until

ALL = "SELECT device, signal, value, text, timed_by FROM signals;"


def serve(start_server, mosquitto, tmp_path, topic="#"):
    (script := tmp_path / "signals.sql").write_text(declaration())
    return start_server(script, "--input", f"signals={mosquitto.url(topic)}")


def publish(mosquitto, *messages, retain=False):
    multiple([(topic, body, 1, retain) for topic, body in messages], HOST, mosquitto.port)


def rows_after(server, count):
    return wait_until(lambda: len(rows := server.rows(ALL)) >= count and rows)


def test_messages_become_rows_and_retained_ones_are_not_read_again(
    start_server, mosquitto, tmp_path
):
    publish(mosquitto, ("tele/plug/LWT", "Online"), retain=True)
    server, then = serve(start_server, mosquitto, tmp_path), int(time.time()) - 7200
    rows_after(server, 1)
    publish(mosquitto, ("plant/press/temp", "21.5"), retain=True)
    publish(mosquitto, ("z/lamp", json.dumps({"ts": then, "state": "ON", "bad": float("nan")})))
    rows_after(server, 3)
    server.kill()
    server.start()
    publish(mosquitto, ("z/fan", '{"ts":12,"speed":3}'))
    assert rows_after(server, 4) == [
        ["tele/plug", "online", 1.0, "online", "no clock"],
        ["plant/press", "temp", 21.5, None, "no clock"],
        ["z/lamp", "state", 1.0, "ON", None],
        ["z/fan", "speed", 3.0, None, "wrong clock"],
    ]
    assert server.rows("SELECT ROWTIME FROM signals WHERE timed_by IS NULL;") == [[then * 1000]]


def test_sparkplug_aliases_survive_a_kill(start_server, mosquitto, tmp_path):
    server = serve(start_server, mosquitto, tmp_path, "spBv1.0/#")
    birth = payload({"name": "Temp", "alias": 1, "datatype": 3, "int_value": 20})
    publish(mosquitto, ("spBv1.0/g/NBIRTH/n", birth))
    rows_after(server, 2)
    server.kill()
    server.start()
    publish(mosquitto, ("spBv1.0/g/NDATA/n", payload({"alias": 1, "int_value": 2**32 - 3})))
    assert rows_after(server, 3)[2][:3] == ["g/n", "Temp", -3.0]
