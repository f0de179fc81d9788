"""Who is told of an alert, how often, and what happens when that fails."""

import json
from email import message_from_bytes, policy
from email.utils import formatdate
from time import time

import pytest
from servers.process import free_port, wait_until
from servers.webhook import Webhook

from tailrace import AnalysisError, UsageError
from tailrace.cli.main import main
from tailrace.connectors.notifications import pacing
from tailrace.connectors.notifications.pacing import Pace
from tailrace.engine.alerts import queue
from tests.alerts.plants import HOT, READINGS, Plant
from tests.durable.hosts import HOUR, MINUTE, NOW

AT_ONCE = "CREATE ALERT a ON readings BY machine WHEN temp > 90"

pytestmark = pytest.mark.filterwarnings("ignore:A notification to")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(pacing, "_FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(pacing, "_FIRST_REST_SECONDS", 0.01)


def told(hook, count=0):
    return [(row["MACHINE"], row["STATE"]) + ("past",) * row["PAST"] for row in hook.rows(count)]


def heat(plant, machines, temp=95):
    plant.insert("readings", [{"machine": m, "ts": plant.now_ms, "temp": temp} for m in machines])


def settle(plant):
    wait_until(lambda: not any(count for (count,) in plant.shown("UNDELIVERED")))


def test_an_episode_is_told_when_it_fires_and_when_it_is_resolved(plant, hook):
    plant.notify("oncall", hook.url)
    plant.watch(f"{HOT} WITH (severity='danger', message='{{machine}} is at {{temp}}')")
    for minute, temp in enumerate([95, 95, 95, 95, 80]):
        plant.send(minute, temp, "<!channel> & co")
    firing, resolved = hook.rows(2)
    assert firing.items() >= {"SINCE": NOW, "CHANGED_AT": NOW + 2 * MINUTE, "alert": "A"}.items()
    assert firing["MESSAGE"] == "<!channel> & co is at 95.0"
    assert hook.taken[0]["text"] == (
        "DANGER A: &lt;!channel&gt; &amp; co is at 95.0 (since 2027-01-15 08:00:00 UTC)"
    )
    assert (resolved["STATE"], resolved["episode"]) == ("resolved", firing["episode"])
    plant.close()
    assert len({row["id"] for row in hook.rows()}) == len(hook.calls) == 2


@pytest.mark.filterwarnings("ignore:Alert A names nobody")
def test_an_alert_goes_to_the_names_that_it_gives_or_else_to_all(plant, hook):
    with Webhook() as other:
        plant.notify("oncall", hook.url)
        plant.notify("office", other.url)
        plant.watch(f"""{AT_ONCE} WITH (notify='OnCall, nobody');
            CREATE ALERT b ON readings BY machine WHEN temp > 90""")
        heat(plant, ["press"])
        assert sorted(row["alert"] for row in hook.rows(2)) == ["A", "B"]
        assert [row["alert"] for row in other.rows(1)] == ["B"]
    lacking = ("A", 1, "nobody: No --notify nobody=URL is given.")
    wait_until(lambda: lacking in plant.shown("NAME", "UNDELIVERED", "DELIVERY_ERROR"))


def test_a_target_that_hangs_holds_up_no_insert(plant, hook):
    hook.is_answering.clear()
    plant.notify("oncall", hook.url)
    plant.watch(AT_ONCE)
    heat(plant, ["press"])
    wait_until(lambda: hook.calls)
    heat(plant, ["press"], 20)
    assert plant.shown("STATE", "UNDELIVERED") == [("ok", 2)]
    hook.is_answering.set()
    assert told(hook, 2) == [("press", "firing"), ("press", "resolved")]


def test_rows_wait_through_an_outage_and_a_restart_with_their_ids(tmp_path, hook):
    plant, hook.status = Plant(tmp_path), 503
    plant.notify("oncall", hook.url)
    plant.watch(READINGS + AT_ONCE)
    heat(plant, ["press"])
    wait_until(lambda: plant.shown("DELIVERY_ERROR") == [("oncall: It answered 503.",)])
    plant.targets, targets = (), plant.targets
    plant.restart()  # This run has no target, as when the folder is opened in a shell.
    heat(plant, ["press"], 20)
    plant.targets, hook.status = targets, 200
    plant.restart()
    assert told(hook, 2) == [("press", "firing"), ("press", "resolved")]
    assert {body["id"] for body in hook.calls[:-1]} == {hook.taken[0]["id"]}
    plant.restart()
    plant.close()
    assert len(hook.taken) == 2


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(plant, hook, as_date):
    hook.answers = [(429, {"Retry-After": formatdate(time() + 3600) if as_date else "3600"})]
    plant.notify("oncall", hook.url)
    plant.watch(AT_ONCE)
    heat(plant, ["press"])
    wait_until(lambda: plant.shown("DELIVERY_ERROR") != [(None,)])
    with plant.engine.transaction() as engine:
        assert engine.alerts.state.queue.state("oncall").due_ms > time() * 1000 + HOUR - MINUTE
    plant.close()
    assert len(hook.calls) == 1


def test_a_final_refusal_is_not_repeated_and_is_shown(plant, hook):
    hook.answers = [(404, {})]
    plant.notify("oncall", hook.url)
    plant.watch(AT_ONCE)
    heat(plant, ["press"])
    ((count, error),) = wait_until(
        lambda: [each for each in plant.shown("UNDELIVERED", "DELIVERY_ERROR") if each[1]]
    )
    assert (count, "404" in error, "secret-path" in error) == (1, True, False)
    heat(plant, ["lathe"])
    assert (told(hook, 1), len(hook.calls)) == ([("lathe", "firing")], 2)
    wait_until(lambda: set(plant.shown("UNDELIVERED", "DELIVERY_ERROR")) == {(1, error)})
    plant.execute("ACKNOWLEDGE ALERT a")
    assert set(plant.shown("UNDELIVERED", "DELIVERY_ERROR")) == {(0, None)}


def test_a_storm_is_grouped_and_the_most_severe_goes_first(plant, hook, monkeypatch):
    monkeypatch.setattr(queue, "MOST_WAITING", 150)
    hook.is_answering.clear()
    plant.notify("oncall", hook.url)
    plant.watch(f"""{AT_ONCE};
        CREATE ALERT b ON readings BY machine WHEN temp > 200 WITH (severity='danger')""")
    heat(plant, ["first"])
    wait_until(lambda: hook.calls)
    heat(plant, ["kiln"], 900)
    heat(plant, [f"m{number}" for number in range(200)])
    hook.is_answering.set()
    wait_until(lambda: any(row["MACHINE"] == "m199" for row in hook.rows()))
    assert [(row["alert"], row["MACHINE"]) for row in hook.rows()[:2]] == [
        ("A", "first"),
        ("B", "kiln"),
    ]
    assert len(hook.taken) == 4
    assert hook.taken[2]["text"].startswith("100 alerts: WARNING A (100)\n")


@pytest.mark.parametrize(("seconds_apart", "most"), [(0, 1), (0.01, 4), (0.1, 8)])
def test_sixty_rows_within_moments_are_a_few_messages(seconds_apart, most, monkeypatch):
    monkeypatch.undo()
    pace, sent = Pace(), []
    for now in (step / 100 for step in range(3000)):
        arrived = min(int(now / seconds_apart) + 1, 60) if seconds_apart else 60
        if (waiting := arrived - sum(sent)) and (count := pace.rows_now(waiting, now)):
            pace.sent(count, now)
            sent.append(count)
    assert (sum(sent), len(sent) <= most) == (60, True)
    assert pace.rows_now(1, 60) == 1


def test_a_past_episode_is_told_once_and_a_live_one_goes_before_it(plant, hook):
    hook.is_answering.clear()
    plant.notify("oncall", hook.url)
    plant.watch(AT_ONCE)
    heat(plant, ["first"])
    wait_until(lambda: hook.calls)
    plant.backlog({-30: 95, -29: 95, -20: 70})
    heat(plant, ["press"])
    hook.is_answering.set()
    settle(plant)
    assert told(hook)[1:] == [("press", "firing"), ("press", "firing", "past")]
    assert hook.taken[2]["text"].startswith("PAST WARNING A: press")


def test_a_mute_holds_back_its_keys_and_tells_of_what_still_fires_at_its_end(plant, hook):
    plant.notify("oncall", hook.url)
    plant.watch(AT_ONCE)
    plant.execute("MUTE ALERT a WHERE machine LIKE ? FOR 2 HOURS", ["p%"])
    plant.at(1)
    heat(plant, ["press", "pump", "lathe"])
    heat(plant, ["pump"], 20)
    assert sorted(plant.shown("KEY", "MUTED_UNTIL")) == [
        ("MACHINE=lathe", None),
        ("MACHINE=press", NOW + 2 * HOUR),
    ]
    plant.at(119)
    settle(plant)
    assert told(hook) == [("lathe", "firing")]
    plant.at(120)
    plant.tick()
    assert told(hook, 2) == [("lathe", "firing"), ("press", "firing")]


def test_an_end_that_a_mute_holds_back_is_told_afterwards(plant, hook):
    plant.notify("oncall", hook.url)
    plant.watch(AT_ONCE)
    heat(plant, ["press"])
    plant.execute("MUTE ALERT a FOR 1 HOUR")
    heat(plant, ["press"], 20)
    settle(plant)
    assert told(hook) == [("press", "firing")]
    plant.execute("UNMUTE ALERT a")
    assert told(hook, 2)[1:] == [("press", "resolved")]


def test_unmute_ends_a_mute_early(plant, hook):
    plant.notify("oncall", hook.url)
    plant.watch(f"{AT_ONCE}; MUTE ALERT a FOR 1 DAY; MUTE ALERT a WHERE machine = 'x' FOR 1 DAY")
    heat(plant, ["press"])
    plant.execute("UNMUTE ALERT a WHERE MACHINE='x'")
    assert plant.shown("UNDELIVERED") == [(0,)]
    assert hook.calls == []
    plant.execute("UNMUTE ALERT a")
    assert told(hook, 1) == [("press", "firing")]


def test_an_acknowledgement_lasts_for_its_episode(plant):
    plant.watch(AT_ONCE)
    heat(plant, ["press", "lathe"])
    plant.execute("ACKNOWLEDGE ALERT a WHERE machine = 'press'")
    plant.at(1)
    assert sorted(plant.shown("KEY", "ACKNOWLEDGED")) == [
        ("MACHINE=lathe", False),
        ("MACHINE=press", True),
    ]
    heat(plant, ["press", "lathe"], 20)
    plant.at(2)
    heat(plant, ["press"])
    assert sorted(plant.shown("STATE", "KEY", "ACKNOWLEDGED", sql="SHOW ALERTS EXTENDED")) == [
        ("firing", "MACHINE=press", False),
        ("resolved", "MACHINE=lathe", False),
        ("resolved", "MACHINE=press", True),
    ]


def test_an_alert_that_does_not_run_is_not_shown_as_ok(plant):
    plant.watch(f"{AT_ONCE}; PAUSE ALL")
    assert plant.shown("NAME", "STATE") == [("A", "paused")]
    plant.execute("TERMINATE ALL")
    assert plant.shown("NAME", "STATE") == [("A", "terminated")]


def test_an_alert_that_is_made_again_starts_afresh(plant, hook):
    plant.notify("oncall", hook.url)
    plant.watch(AT_ONCE)
    heat(plant, ["press"])
    plant.execute(f"MUTE ALERT a FOR 1 DAY; DROP ALERT a; {AT_ONCE}")
    assert plant.shown("STATE", "MUTED_UNTIL") == [("ok", None)]
    heat(plant, ["lathe"])
    assert told(hook, 2) == [("press", "firing"), ("lathe", "firing")]
    assert len(plant.query("SHOW QUERIES")) == 1


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("MUTE ALERT b FOR 1 DAY", "There is no alert B"),
        ("ACKNOWLEDGE ALERT a WHERE machin = 'x'", "Did you mean MACHINE"),
    ],
)
def test_a_wrong_control_is_refused(plant, sql, message):
    plant.watch(AT_ONCE)
    with pytest.raises(AnalysisError, match=message):
        plant.execute(sql)


@pytest.mark.parametrize("url", ["http://a b/secret", "nosuch://secret"])
def test_a_wrong_address_is_refused_and_not_shown(plant, url):
    with pytest.raises(UsageError) as error:
        plant.db.notify("oncall", url)
    assert "secret" not in str(error.value)


def test_apprise_sends_mail_in_which_text_stays_text(plant):
    from aiosmtpd.controller import Controller

    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    port, inbox = free_port(), Inbox()
    server = Controller(inbox, hostname="127.0.0.1", port=port)
    plant.notify("mail", f"mailto://127.0.0.1:{port}?from=a@example.com&to=b@example.com")
    plant.watch(AT_ONCE)
    heat(plant, ["<b>press</b>\r\nBcc: c@example.com"])
    wait_until(lambda: plant.shown("DELIVERY_ERROR") != [(None,)])
    server.start()
    try:
        (mail,) = wait_until(lambda: inbox)
    finally:
        server.stop()
    assert (mail["Subject"], mail["Bcc"]) == ("WARNING A", None)
    assert mail.get_content_type() == "text/plain"
    assert mail.get_content().startswith("WARNING A: <b>press</b> Bcc: c@example.com: temp > 90")


def test_apprise_posts_to_a_service(plant, hook):
    plant.notify("chat", hook.url.replace("http:", "json:"))
    plant.watch(f"{AT_ONCE} WITH (severity='danger')")
    heat(plant, ["press"])
    (body,) = hook.rows(1)
    assert (body["title"], body["type"]) == ("DANGER A", "failure")


@pytest.mark.parametrize(("status", "exit_status"), [(200, 0), (503, 1)])
def test_run_delivers_before_it_ends_or_says_that_it_has_not(tmp_path, hook, status, exit_status):
    (tmp_path / "in.jsonl").write_text(json.dumps({"machine": "press", "ts": 1000, "temp": 95}))
    (tmp_path / "a.sql").write_text(f"{READINGS}{AT_ONCE};")
    hook.status, files = status, [str(tmp_path / "a.sql"), f"--input={tmp_path}/in.jsonl"]
    assert main(["run", *files, f"--notify=oncall={hook.url}"]) == exit_status
    assert {body["STATE"] for body in hook.calls} == {"firing"}
