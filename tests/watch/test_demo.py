"""The plant of `make demo-watch`."""

import time

from examples import plant as demo


def test_every_payload_is_read_and_the_outage_heals(start_server, monkeypatch):
    for device in demo.DEVICES:
        monkeypatch.setattr(device, "history_ms", min(device.history_ms, 4 * demo.HOUR))
    server, start_ms = start_server(command=("watch",)), int(time.time()) * 1000 - demo.MINUTE
    plant = demo.Plant(start_ms)

    def run_until(now_ms):
        for topic, body in plant.messages(now_ms):
            status, receipt = server.call(f"/topics/signals/{topic}", body)
            assert (status, receipt["logged"]) == (200, {}), receipt

    def lacking(device):
        [[count]] = server.rows(f"""SELECT SUM(n) FROM signals_5m WHERE device = '{device}'
          AND signal IN ('flow', 'zone1');""")
        own = next(each for each in demo.DEVICES if each.topic == device)
        return round((own.history_ms - count * own.period_ms) / demo.MINUTE)

    run_until(start_ms + 10 * demo.SECOND)
    assert server.rows("SELECT COUNT(DISTINCT device) FROM signals_latest;") == [[9]]
    assert (lacking("plant/hall-2/pump"), lacking("plant/hall-1/oven")) == (22, 38)
    run_until(start_ms + demo.OUTAGE_MS)
    assert lacking("plant/hall-2/pump") == -1
