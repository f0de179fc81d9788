import re

from browser.looking import overflows, panel

SCRIPT = """CREATE STREAM r (machine STRING, temp DOUBLE) WITH (kafka_topic='r', format='JSON');
  CREATE ALERT warm ON r BY machine WHEN temp > 50 WITH (message='{machine} is at {temp}');
  CREATE ALERT `hot``` ON r BY machine WHEN temp > 90 WITH (severity='danger', notify='nobody');"""
ODD = "<b>it's ${x}`</b>"


def heat(server, temps):
    server.insert("r", [{"machine": machine, "temp": temp} for machine, temp in temps.items()])


def test_what_fires_comes_first_and_can_be_acknowledged_and_muted(server, visit, expect):
    server.ksql(SCRIPT)
    heat(server, {ODD: 95, "lathe": 60})
    heat(server, {"lathe": 20})
    page = visit(server, "/console")
    expect(page.get_by_role("link", name="Alerts")).to_have_text("Alerts2")
    page.get_by_role("link", name="Alerts").click()
    rows = panel(page, "Episodes").locator("tbody tr")
    expect(rows).to_contain_text(["Firing danger", f"{ODD} is at 95.0", "Resolved warning"])
    expect(page.locator(".notices")).to_contain_text("hot` has 1 undelivered notification")
    rows.first.get_by_role("button", name="Acknowledge").click()
    expect(rows.first.get_by_role("button", name="Acknowledged")).to_be_focused()
    rows.first.get_by_label("Mute").select_option("480")
    expect(rows.first).to_contain_text("Muted until")
    (shown,) = server.ksql("SHOW ALERTS;")
    assert [(it["ACKNOWLEDGED"], bool(it["MUTED_UNTIL"])) for it in shown["alerts"]] == [
        (True, True),
        (False, False),
    ]
    rows.first.get_by_label("Mute").select_option("0")
    expect(rows.first).not_to_contain_text("Muted until")
    heat(server, {ODD: 20})
    expect(page.get_by_role("link", name="Alerts")).to_have_text("Alerts")
    server.ksql("PAUSE ALL;")
    expect(page.locator(".notices")).to_contain_text("WARM is not being checked")


def test_filter_and_page_are_in_the_address(server, visit, expect):
    server.ksql(SCRIPT)
    heat(server, {f"m{number}": 60 for number in range(120)} | {"kiln": 900})
    page = visit(server, "/alerts", viewport={"width": 400, "height": 800})
    rows = panel(page, "Episodes").locator("tbody tr")
    expect(rows.first).to_contain_text("kiln")
    page.get_by_label("Severity").select_option("warning")
    expect(page.locator(".pager")).to_contain_text("121 episodes, page 1 of 3")
    for number in (2, 3):
        page.get_by_role("button", name="Next").click()
        expect(page.locator(".pager")).to_contain_text(f"page {number} of 3")
    page.reload()
    expect(rows).to_have_count(21)
    page.get_by_label("Search").fill("M11")
    expect(rows).to_have_count(11)
    expect(page).to_have_url(re.compile(r"\?severity=warning&search=M11$"))
    assert not overflows(page)
    assert server.call("/alerts/episodes?page=0")[0] == 400
    assert server.call("/alerts/control", {"action": "mute", "episode": "gone"})[0] == 404
