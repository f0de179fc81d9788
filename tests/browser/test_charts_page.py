"""The charts of a user's own streams, in `tailrace serve`."""

import subprocess
import sys
import time
from contextlib import suppress

import pytest
from browser.drawing import ODD, PHONE, Plot, asked, settled
from browser.looking import overflows, panel

pytestmark = pytest.mark.slow

T0 = 1_700_000_000_000
STREAM = """CREATE STREAM r (machine STRING KEY, temp DOUBLE, state STRING, t BIGINT)
  WITH (kafka_topic='r', format='JSON', timestamp='t');"""
WHOLE = f"/charts?source=R&from={T0}&to={T0 + 20_000_000}"


def fill(server):
    """20,000 seconds at 20 degrees, with one peak and one outage."""
    server.ksql(STREAM)
    seconds = (t for t in range(20_000) if not 15_000 < t < 16_000)
    usual = {"machine": ODD, "temp": 20, "state": "run"}
    peak = {"temp": 95, "state": "fault"}
    server.insert(
        "r", [usual | (peak if t == 5000 else {}) | {"t": T0 + t * 1000} for t in seconds]
    )


def test_an_empty_page_waits_and_then_follows_the_first_stream(server, visit, expect):
    page = visit(server, "/charts")
    expect(page.locator("main")).to_contain_text("Waiting for a stream or a table")
    server.ksql(STREAM)
    expect(page.locator("main")).to_contain_text("R has no record in this range")
    server.insert("r", [{"machine": ODD, "temp": 0.002, "t": int(time.time() * 1000)}])
    page.get_by_role("group", name="TEMP chart").wait_for()
    expect(panel(page, "TEMP").locator(".legend")).to_contain_text(f"{ODD}0.002")
    server.kill()
    expect(page.locator("#lost")).to_contain_text("Lost the server. What you see is from")
    server.start()
    expect(page.locator("#lost")).to_be_hidden()


def test_a_peak_and_a_gap_show_and_a_zoom_is_in_the_address(server, visit, expect):
    fill(server)
    page = visit(server, WHOLE)
    temp, state = Plot(page, "TEMP"), Plot(page, "STATE")
    assert max(temp.ink(T0 + 5_000_000)) > 0.8 > 0.2 > max(temp.ink(T0 + 8_000_000))
    assert temp.ink(T0 + 15_500_000) == []
    assert state.ink(T0 + 5_010_000, "text") and not state.ink(T0 + 2_000_000, "text")
    temp.drag(T0 + 4_800_000, T0 + 5_200_000)
    expect(settled(page).locator(".caption")).to_contain_text("2023-11-15 08:3")
    assert 300_000 < int(asked(page)["to"]) - int(asked(page)["from"]) < 500_000
    page.reload()
    expect(Plot(page, "STATE").point_at(T0 + 5_000_500)).to_contain_text(f"{ODD}fault")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert 300 < len(download.value.path().read_text().splitlines()) < 500
    page.go_back()
    expect(page.locator(".caption")).to_contain_text("2023-11-15 07:13:20 to")


def test_lines_and_columns_are_chosen_by_keyboard_on_a_phone(server, visit, expect):
    server.ksql(STREAM)
    server.insert("r", [{"machine": f"m{n:02}", "temp": n, "t": T0} for n in range(30)])
    page = visit(server, "/console", **PHONE)
    panel(page, "Streams").locator("[data-key=R]").get_by_role("link", name="Chart").click()
    lines = page.locator("summary", has_text="Lines")
    expect(lines).to_contain_text("8 of 30")
    lines.press("Enter")
    page.get_by_label("m00").press("Space")
    page.get_by_label("Search Lines").fill("M29")
    page.get_by_label("m29").press("Space")
    assert not overflows(page)
    page.reload()
    legend = panel(page, "TEMP").locator(".legend .text")
    expect(legend).to_have_text([f"m{n:02}" for n in (*range(1, 8), 29)])
    page.get_by_role("button", name="Zoom in").press("Enter")
    assert int(asked(page)["from"]) < T0 < int(asked(page)["to"])


def test_an_alert_is_tried_by_a_reader_and_created_by_an_admin(
    start_server, browser, expect, tmp_path
):
    command = [sys.executable, "-m", "tailrace", "credentials", "bob", "--role", "read"]
    reader = subprocess.check_output(command, input="another password", text=True)
    (tmp_path / "users").write_text(f"ada:a long password\n{reader}")
    server = start_server("--credentials", tmp_path / "users")
    server.headers = {"Authorization": "Basic YWRhOmEgbG9uZyBwYXNzd29yZA=="}
    fill(server)
    outcomes = {
        ("bob", "another password"): "Not created. These credentials may only read.",
        ("ada", "a long password"): "Created.",
    }
    for login, outcome in outcomes.items():
        with browser.new_context() as context:
            prompts = answer_prompts(page := context.new_page(), *login)
            page.goto(server.url + WHOLE)
            panel(page, "TEMP").get_by_role("button", name="Alert me when").press("Enter")
            page.keyboard.type("90")
            dialog = page.get_by_role("dialog")
            expect(dialog).to_contain_text("would have fired 1 time, on the 19,001 stored values")
            expect(dialog.locator("pre")).to_contain_text("ON R BY MACHINE\n  WHEN TEMP > 90")
            expect(dialog.locator("tbody td").last).to_have_text(ODD)
            dialog.get_by_role("button", name="Create alert").click()
            expect(dialog).to_contain_text(outcome)
            assert prompts == ["tailrace"]
    assert [it["NAME"] for it in server.ksql("SHOW ALERTS;")[0]["alerts"]] == ["TEMP_ABOVE_90"]


def answer_prompts(page, user, password):
    """Fill in each password prompt that the browser raises, and return a list of their realms."""
    session, realms = page.context.new_cdp_session(page), []
    login = {"response": "ProvideCredentials", "username": user, "password": password}

    def go_on(command, event, **more):
        with suppress(Exception):  # The page has given the request up.
            session.send(command, {"requestId": event["requestId"], **more})

    def answer(event):
        realms.append(event["authChallenge"]["realm"])
        go_on("Fetch.continueWithAuth", event, authChallengeResponse=login)

    session.on("Fetch.authRequired", answer)
    session.on("Fetch.requestPaused", lambda event: go_on("Fetch.continueRequest", event))
    session.send("Fetch.enable", {"handleAuthRequests": True})
    return realms
