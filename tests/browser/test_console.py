import pytest
from browser.looking import panel

READINGS = """CREATE STREAM readings (device STRING, ts BIGINT, watts BIGINT)
  WITH (kafka_topic='readings', value_format='JSON', timestamp='ts');"""
PEAKS = """CREATE TABLE peaks AS SELECT device, MAX(watts) AS peak FROM readings
  WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS) GROUP BY device EMIT FINAL;"""
START_MS = 1_780_912_800_000  # 10:00 UTC


def row(second, watts, device="press"):
    return {"device": device, "ts": START_MS + second * 1000, "watts": watts}


@pytest.fixture
def page(server, visit):
    return visit(server, "/")  # Without a dashboard, that leads to the console.


def run(page, sql):
    editor = page.get_by_role("textbox", name="SQL")
    editor.fill(sql)
    editor.press("Control+Enter")


def test_script_runs_in_order_and_keeps_its_settings(page, expect):
    run(
        page,
        f"""{READINGS} -- a comment; with a semicolon
        DEFINE big = '9007199254740993';
        INSERT INTO readings VALUES ('<b>it''s; me</b>', 1, ${{big}});
        SET 'auto.offset.reset' = 'earliest';
        SELECT device, watts, NULLIF(ts, ts) AS nothing FROM readings EMIT CHANGES LIMIT 1""",
    )
    cells = ["1", "<b>it's; me</b>", "9007199254740993", "null"]
    expect(page.locator(".grid td")).to_have_text(cells)
    expect(panel(page, "Results")).to_contain_text("Done1 row")
    expect(panel(page, "Streams")).to_contain_text("READINGS1")
    run(page, "DESCRIBE readings;")
    expect(page.locator(".grid")).to_contain_text("WATTS")


def test_error_is_marked_in_place_until_the_next_edit(server, page, expect):
    server.ksql(READINGS)
    run(page, "DEFINE a = '🏭';\nSHOW STREAMS;\nSELECT '🔥🔥', wats FROM readings EMIT CHANGES;")
    expect(page.locator(".fault")).to_have_text("wats")
    expect(page.locator(".problem")).to_contain_text("Line 3: ")
    expect(page.locator(".problem")).to_contain_text("WATTS")
    page.keyboard.type(" ")
    expect(page.locator(".fault")).to_have_count(0)

    editor = page.get_by_role("textbox", name="SQL")
    editor.fill("not run;\nDROP STREAM nowhere;")
    editor.press("Shift+Home")
    editor.press("Control+Enter")
    expect(page.locator(".fault")).to_have_text("nowhere")
    run(page, "SELECT * FROM")
    expect(page.locator(".fault")).to_have_text("M")


def test_live_rows_are_a_table_or_a_chart_until_the_query_is_stopped(server, page, expect):
    server.ksql(READINGS)
    page.get_by_role("button", name="READINGS").click()
    expect(panel(page, "Queries")).to_contain_text("running")
    server.insert("readings", [row(n, n, "ab"[n % 2]) for n in range(5000)])
    expect(panel(page, "Results")).to_contain_text("5,000 rows, the last 1,000 kept")
    expect(page.locator(".grid tbody tr").first).to_contain_text("4999")

    page.get_by_role("button", name="Chart").click()
    expect(page.locator(".graph .legend")).to_have_text("a4,998b4,999")
    server.insert("readings", [row(5000, 7, "a")])
    expect(page.locator(".graph .legend")).to_have_text("a7b4,999")
    page.get_by_label("A line for each").select_option("Nothing")
    expect(page.locator(".graph .legend")).to_have_text("WATTS7")
    page.get_by_role("button", name="Stop").click()
    expect(panel(page, "Results")).to_contain_text("Stopped")
    expect(panel(page, "Queries")).to_contain_text("No query is running.")


def test_page_says_why_there_is_no_output(server, page, expect):
    [_, created] = server.ksql(READINGS + PEAKS)
    writer, why = created["commandStatus"]["queryId"], page.locator(".why")
    run(page, "SELECT * FROM peaks EMIT CHANGES;")
    expect(why).to_contain_text("READINGS has had no record yet.")
    expect(why).not_to_contain_text("window")

    server.insert("readings", [row(70, 1), row(10, 2), row(71, "many")])
    expect(why).to_contain_text("READINGS has skipped 1 as late")
    expect(why).to_contain_text("READINGS has skipped 1 as bad")
    server.ksql(f"PAUSE {writer};")
    server.insert("readings", [row(130, 3)])
    expect(why).to_contain_text(f"{writer}, which writes PEAKS, is paused.")
    expect(why).to_contain_text("has 1 record yet to read.")

    server.ksql(f"RESUME {writer};")
    expect(page.locator(".grid")).to_contain_text("press")
    panel(page, "Streams").get_by_role("button", name="2", exact=True).click()
    expect(page.locator(".grid")).to_contain_text("many")
    run(page, "SELECT * FROM readings WHERE watts > 9 EMIT CHANGES;")
    expect(why).to_contain_text("reads only what arrives after its start")
    expect(why).not_to_contain_text("may match nothing")
    server.insert("readings", [row(131, 3)])
    expect(why).to_contain_text("may match nothing")


def test_query_whose_server_goes_away_says_so(server, page, expect):
    server.ksql(READINGS)
    run(page, "PRINT readings;")
    expect(panel(page, "Queries")).to_contain_text("running")
    server.insert("readings", [row(0, 80)])
    expect(page.locator(".grid")).to_contain_text("rowtime: 2026/06/08 10:00:00")
    server.kill()
    expect(page.locator(".problem")).to_contain_text("The connection to the server was lost.")
