"""The factory's alerts among the engine's."""

from factory.plant import infra, ms, reading
from servers.process import wait_until
from servers.webhook import Webhook

from tailrace.factory.contract.times import system_clock


def shown(server):
    (entity,) = server.ksql("SHOW ALERTS EXTENDED;")
    return [(row["STATE"], row["KEY"].partition(",")[0]) for row in entity["alerts"] if row["KEY"]]


def test_an_episode_is_listed_muted_and_resolved_across_a_restart(up):
    with Webhook() as own, Webhook() as oncall:
        server = up("--notify", f"oncall={oncall.url}", environment={"ALERT_WEBHOOK_URL": own.url})
        server.ksql("MUTE ALERT factory WHERE factory_id = 'south' FOR 1 HOUR;")
        now = (system_clock() - ms(0)) // 1000
        server.post(infra(now), reading(now, fire=0.99), reading(now, fire=0.99, factory="south"))
        assert [row["FACTORY_ID"] for row in oncall.rows(1)] == ["north"]
        wait_until(lambda: not server.show("alerts", "north")[0]["unsent"])
        server.kill()
        server.start()
        assert sorted(shown(server)) == [
            ("firing", f"FACTORY_ID={it}") for it in ("north", "south")
        ]
        server.post(reading(now + 1))
        wait_until(lambda: ("resolved", "FACTORY_ID=north") in shown(server))
        own.rows(2)
        server.ksql("UNMUTE ALERT factory;")
        assert [row["text"][:17] for row in own.rows(3)] == [
            "DANGER at north: ",
            "RESOLVED at north",
            "DANGER at south: ",
        ]
        wait_until(lambda: oncall.rows()[-1]["FACTORY_ID"] == "south")
        assert len({row["id"] for row in oncall.rows()}) == 3
