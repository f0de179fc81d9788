"""Alerts on a cluster."""

from servers.webhook import Webhook

from tailrace.engine.clock import system_clock
from tests.kafka.test_queries import READINGS, readings


def test_two_servers_tell_each_row_once_and_share_acknowledgements(cluster):
    cluster.create("@readings")
    with Webhook() as hook:
        one, other = cluster.connect(), cluster.connect()
        one.notify("oncall", hook.url)
        other.notify("oncall", hook.url)
        one.run(READINGS.format(options=""))
        one.run("CREATE ALERT a ON readings BY device WHEN ts % 2 = 1 WITH (KAFKA_TOPIC='@a');")
        odd_ms = system_clock() | 1
        cluster.send("@readings", readings(odd_ms), partition=0)
        hook.rows(1)
        for db in (one, other):
            cluster.eventually(lambda db=db: db.query("SHOW ALERTS")[0]["STATE"], "firing")
        one.execute("ACKNOWLEDGE ALERT a")
        assert other.query("SHOW ALERTS")[0]["ACKNOWLEDGED"]
        cluster.send("@readings", readings(odd_ms + 1), partition=0)
        for db in (one, other):
            shown = lambda db=db: [(r["STATE"], r["UNDELIVERED"]) for r in db.query("SHOW ALERTS")]  # noqa: E731
            cluster.eventually(shown, [("ok", 0)])
        assert [row["STATE"] for row in hook.rows()] == ["firing", "resolved"]
