"""What the console says of a run is what happened."""

import socket
from contextlib import suppress
from threading import Thread
from types import SimpleNamespace

import pytest
from browser.looking import INK, panel
from browser.test_console import PEAKS, READINGS, START_MS, row, run
from servers.process import HOST


@pytest.fixture
def page(server, visit):
    server.ksql(READINGS)
    return visit(server, "/console")


def inserts(*watts):
    return "".join(f"INSERT INTO readings VALUES ('a', {START_MS}, {each});\n" for each in watts)


def stored(server):
    return [watts for [watts] in server.rows("SELECT watts FROM readings;")]


def test_insert_says_what_became_of_its_rows(server, page, expect):
    repeats = """CREATE STREAM once (id INT) WITH
        (kafka_topic='once', value_format='JSON', deduplicate_by='id');"""
    server.ksql(PEAKS + repeats)
    server.insert("readings", [row(70, 1)])
    results = panel(page, "Results")
    run(page, "INSERT INTO readings VALUES ('a', NULL, 1);")
    expect(page.locator(".problem")).to_contain_text("no usable time")
    expect(results).to_contain_text("Failed")
    run(page, inserts(2))
    expect(results).to_contain_text("Row 1 is stored, but was logged as late. Its time is")
    expect(results).not_to_contain_text("Row inserted.")
    run(page, "INSERT INTO once VALUES (1); INSERT INTO once VALUES (1);")
    expect(page.locator(".messages")).to_have_text(
        ["Row inserted.", "No row was stored.Row 1 is not stored, as ONCE already has it."]
    )


def test_chart_draws_every_row_of_a_millisecond_and_small_values(server, page, expect):
    watts = [10, -500, 900, 3, 4, 5, 12]
    server.insert("readings", [*(row(0, each) for each in watts), row(1, 2)])
    page.get_by_role("button", name="Chart").click()
    run(page, "SELECT ts, watts / 1000e0 AS kw FROM readings;")
    expect(page.locator(".graph .legend")).to_have_text("KW0.002")
    expect(page.locator(".choices")).to_contain_text("6 rows have the time of the row before")
    heights = page.locator(".plot").evaluate(INK, [0, "line-0"])
    assert min(heights) < 0.2 < 0.8 < max(heights)


def test_values_are_shown_as_what_they_are(server, page, expect):
    server.ksql("""CREATE TABLE prices (item STRING PRIMARY KEY, price DECIMAL(5, 2), at TIMESTAMP,
        more ARRAY<TIMESTAMP>) WITH (kafka_topic='prices', value_format='JSON');""")
    at = "2026-06-08T10:00:00"
    run(page, "SELECT * FROM prices EMIT CHANGES;")
    expect(panel(page, "Queries")).to_contain_text("running")
    server.insert("prices", [{"item": "tea", "price": 10.5, "at": at, "more": [at]}])
    server.insert("prices", [{"item": "tea"}, {"item": "tea", "$deleted": True}])
    cells = page.locator(".grid td")
    local = ["10.50", "2026-06-08 19:00:00", '["2026-06-08 19:00:00"]']
    expect(cells).to_have_text(
        ["3 deleted", "tea", "", "", "", "2", "tea", *["null"] * 3, "1", "tea", *local]
    )
    page.get_by_role("button", name="UTC").click()
    expect(cells.nth(13)).to_have_text("2026-06-08 10:00:00")

    server.insert("readings", [row(5, 1)])
    window = "WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY device"
    run(page, f"SELECT WINDOWSTART AS since, COUNT(*) AS n FROM readings {window};")
    expect(cells).to_have_text(["1", "2026-06-08 10:00:00", "1"])


class Cutter:
    """A proxy that, for a request with some text, closes the connection in place of the reply."""

    def __init__(self, port, text, times):
        self.listener, self._port = socket.create_server((HOST, 0)), port
        self.url = f"http://{HOST}:{self.listener.getsockname()[1]}"
        self._text, self.cuts_left = text, times
        Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server, state = socket.create_connection((HOST, self._port)), SimpleNamespace()
                for pair in ((client, server, True), (server, client, False)):
                    Thread(target=self._copy, args=(*pair, state), daemon=True).start()

    def _copy(self, source, target, is_request, state):
        with suppress(OSError), source:
            while (data := source.recv(2**16)) and (is_request or not hasattr(state, "is_cut")):
                if is_request and self._text in data and self.cuts_left > 0:
                    self.cuts_left -= 1
                    state.is_cut = True
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


def test_lost_reply_stores_nothing_twice_and_the_page_says_how_far_it_came(server, visit, expect):
    server.ksql(READINGS)
    proxy = Cutter(server.port, b", 222);", times=100)
    with proxy.listener:
        page = visit(proxy, "/console")
        run(page, inserts(1, 222, 3, 4))
        expect(page.locator(".progress p")).to_have_text(
            "Statement 2 of 4, on line 2, was sent, and its outcome is unknown. Look whether it"
            " took effect before you send it again. The one before it has been run."
            " The 2 after it were not sent."
        )
        assert proxy.cuts_left < 99, "The browser has sent it again by itself."
        assert stored(server) == [1, 222]
        page.get_by_role("button", name="Go on after it").click()
        expect(page.get_by_text("Row inserted.")).to_have_count(3)
        assert stored(server) == [1, 222, 3, 4]


def test_double_click_runs_once(server, page, expect):
    page.get_by_role("textbox", name="SQL").fill(inserts(1))
    button = page.get_by_role("button", name="Run", exact=True)
    button.hover()
    for clicks in (1, 2):  # The second comes after the statement is done, as a slow hand's does.
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        expect(panel(page, "Results")).to_contain_text("DoneTableChartRow inserted.")
    run(page, inserts(2) + "SHOW TYPES;")
    expect(page.locator(".step")).to_have_count(2)
    assert stored(server) == [1, 2]


def test_script_goes_on_beside_a_push_query_and_each_result_stays(server, page, expect):
    push = "SELECT watts FROM readings EMIT CHANGES;\n"
    run(page, push + inserts(7) + "WITH r AS (SELECT * FROM readings) SELECT COUNT(*) FROM r;")
    steps = page.locator(".step")
    expect(steps.nth(0).locator("td")).to_have_text(["1", "7"])
    expect(steps.nth(1)).to_contain_text("Row inserted.")
    expect(steps.nth(2).locator("td")).to_have_text(["1", "1"])
    expect(steps.nth(0)).to_contain_text("Running")
    run(page, push * 5 + inserts(8))
    expect(page.locator(".problem")).to_contain_text("only 4 push queries")
    expect(page.locator(".progress")).to_contain_text("The one after it was not sent.")


def test_query_that_is_ended_from_elsewhere_says_so(server, page, expect):
    ways = {
        "It was ended with TERMINATE.": lambda name: server.ksql(f"TERMINATE {name};"),
        "Another client closed it.": lambda name: server.call("/close-query", {"queryId": name}),
        "READINGS, which it read, was dropped.": lambda _: server.ksql("DROP STREAM readings;"),
    }
    for number, (cause, end) in enumerate(ways.items()):
        run(page, "SELECT * FROM readings EMIT CHANGES;")
        expect(panel(page, "Queries")).to_contain_text(f"TRANSIENT_{number}")
        end(f"TRANSIENT_{number}")
        expect(panel(page, "Results")).to_contain_text(f"ended from elsewhere. {cause}")
        expect(panel(page, "Results")).not_to_contain_text("Done")


def test_window_is_blamed_only_while_it_holds_rows(server, page, expect):
    why = page.locator(".why")
    server.insert("readings", [row(1, 1), row(2, 1)])
    server.ksql("SET 'auto.offset.reset'='latest';" + PEAKS)
    run(page, "SELECT * FROM peaks;")
    expect(why).to_contain_text("writes PEAKS, started from now, and passed over 2 stored records")
    expect(why).not_to_contain_text("window")
    server.insert("readings", [row(5, 1)])
    expect(why).to_contain_text("closes when a record dated 2026-06-08 19:01:00 or later arrives")
    server.ksql("TERMINATE ALL;")
    expect(why).to_contain_text("Nothing writes to PEAKS")
    expect(why).not_to_contain_text("window")

    page.get_by_role("button", name="From the start").click()
    window = "WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 0 SECONDS, IDLE TIMEOUT 1 HOUR)"
    query = f"SELECT device, COUNT(*) FROM readings {window} WHERE watts > {{}} GROUP BY device"
    run(page, query.format(0) + " EMIT FINAL;")
    expect(why).to_contain_text("20:00:00 or later arrives, or by IDLE TIMEOUT at 20")
    expect(why).not_to_contain_text("may match nothing")
    run(page, query.format(9) + " EMIT FINAL;")
    expect(why).to_contain_text("its WHERE may match nothing")
    expect(why).not_to_contain_text("window")


def test_skips_count_once_outlast_a_restart_end_with_drop_and_show_the_newest(server, page, expect):
    server.ksql(PEAKS + PEAKS.replace("peaks", "again"))
    server.insert("readings", [row(600, 1), *(row(second, 1) for second in range(150))])
    server.kill()
    server.start()
    panel(page, "Streams").get_by_role("button", name="150", exact=True).click()
    rows = page.locator(".grid tbody tr")
    expect(rows).to_have_count(100)
    expect(rows.nth(0)).to_contain_text("10:02:29")
    expect(rows.nth(1)).to_contain_text("10:02:28")
    run(page, "SELECT * FROM peaks;")
    expect(page.locator(".why")).to_contain_text("READINGS has skipped 150 as late")

    server.ksql("DROP TABLE peaks; DROP TABLE again; DROP STREAM readings DELETE TOPIC;" + READINGS)
    server.insert("readings", [row(1, "many"), row(1, 1), row(2, 1)])
    panel(page, "Streams").get_by_role("button", name="1", exact=True).click()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("many")


def test_each_tab_keeps_its_own_script(server, page, expect):
    def editor(tab):
        return tab.get_by_role("textbox", name="SQL")

    editor(page).fill("-- first")
    other = page.context.new_page()
    other.goto(page.url)
    expect(editor(other)).to_have_value("-- first")
    editor(other).fill("-- second")
    page.reload()
    expect(editor(page)).to_have_value("-- first")
    page.close()
    other.get_by_label("Other scripts").select_option("-- first")
    expect(editor(other)).to_have_value("-- second\n\n-- first\n")


def test_example_runs_behind_a_password_that_is_asked_for_once(start_server, browser, expect):
    server = start_server(environment={"TAILRACE_USER": "ann", "TAILRACE_PASSWORD": "pässword-12"})
    passwords, prompts = ["wrong", "pässword-12"], []

    def answer(event):
        """Chromium asks here what it would otherwise ask in its own dialog."""
        prompts.append(event["authChallenge"]["realm"])
        typed = {"username": "ann", "password": passwords[min(len(prompts), 2) - 1]}
        response = {"response": "ProvideCredentials", **typed}
        reply = {"requestId": event["requestId"], "authChallengeResponse": response}
        session.send("Fetch.continueWithAuth", reply)

    def let_pass(event):
        session.send("Fetch.continueRequest", {"requestId": event["requestId"]})

    with browser.new_context() as context:
        session = context.new_cdp_session(page := context.new_page())
        session.on("Fetch.authRequired", answer)
        session.on("Fetch.requestPaused", let_pass)
        session.send("Fetch.enable", {"handleAuthRequests": True})
        page.goto(f"{server.url}/console")
        page.get_by_role("button", name="Run an example").click()
        expect(page.locator(".grid td.number")).to_have_text(["20", "90"])
        run(page, "SELECT watts FROM example EMIT CHANGES; INSERT INTO example VALUES ('saw', 5);")
        expect(page.locator(".grid td")).to_have_text(["1", "5"])
        session.send("Fetch.disable")
    assert prompts == ["tailrace", "tailrace"]
