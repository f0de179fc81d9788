import csv
import re
import time
from urllib.parse import quote

from browser.looking import Chart, overflows, panel
from factory.plant import empty, infra, message, ms, reading, steady
from servers.process import wait_until

HEAT, RISK = "line-1", "line-0"  # The colours of those two lines.
NARROW = {"width": 360, "height": 740}


def without(timed, start, end):
    return [(second, it) for second, it in timed if not start <= second < end]


def test_outage_empties_the_sensors_and_lowers_risk_until_the_backlog_heals_it(
    start_site, visit, expect
):
    site = start_site(steady(0, 900), now=900)
    hour, six = (visit(site, f"/?factory=north&hours={hours}") for hours in (1, 6))
    heat = [Chart(hour, "Temperature", site, 1), Chart(six, "Temperature", site, 6)]
    risk = [Chart(hour, "Risk score", site, 1), Chart(six, "Risk score", site, 6)]

    site.wait_until(1820)
    expect(panel(hour, "Why")).to_contain_text("Cut off for over 5 min")
    expect(panel(hour, "Data")).to_contain_text("Cut off")
    expect(panel(six, "Samples received")).to_contain_text("19:15\u201319:30 no samples")
    for each in heat:
        expect(each.legend).to_contain_text("\u2013")
    site.send(infra(1820), reading(1820))
    site.wait_until(2120)
    site.send(infra(2120), reading(2120))
    expect(heat[0].legend).to_have_text("24 °C")
    expect(panel(six, "Samples received")).to_contain_text("1 of 100")
    for each in heat:
        assert each.ink(450, HEAT)
        assert each.ink(1350, HEAT) == []  # Neither a zero, nor a line across.
        expect(each.point_at(1350)).to_contain_text("no data")
    for each in risk:
        assert min(each.ink(450, RISK)) > 0.9
        assert max(each.ink(1500, RISK)) < 0.1

    backlog = [it for _, it in steady(900, 1800) if it["message_id"] != reading(1350)["message_id"]]
    site.send(*backlog, reading(1350, celsius=45, fire=0.99))
    site.wait_until(2200)
    expect(panel(six, "Samples received")).to_contain_text("6 complete")
    expect(heat[1].point_at(1350)).to_contain_text("24.2 °C24 to 45Complete: 100 of 100 samples")
    expect(Chart(six, "AI scores", site, 6).legend).to_contain_text("Fire peak0.99")
    expect(panel(hour, "Recent alerts")).to_contain_text("(past: at 8 Jun 19:22:30)")
    for each in heat:
        wait_until(lambda each=each: each.ink(1100, HEAT))


def test_dead_sensor_is_never_safe_and_its_buckets_are_not_complete(start_site, visit, expect):
    site = start_site()
    site.send(infra(0), empty(0))
    fleet, page = visit(site), visit(site, "/?factory=north&hours=6")
    unknown = "No current reading of temperature"
    cells = ["north", "84", "Warning", unknown, "No sensor data", "never", "0 s"]
    expect(fleet.locator(".fleet tbody td")).to_contain_text(cells)
    expect(panel(page, "Score")).to_contain_text("84 / 100Warning")
    expect(panel(page, "Why")).to_contain_text(unknown)
    expect(fleet.locator(".alert")).to_have_count(0)

    site.wait_until(320)
    site.send(infra(320), *(reading(it, dead=["sensor"]) for it in range(3, 321, 3)))
    site.wait_until(378)
    expect(panel(page, "Score")).to_contain_text("49 / 100Danger")
    expect(panel(page, "Why")).to_contain_text("Sensor data is lost")
    expect(panel(page, "Data")).to_contain_text("Last sensor datanever")
    expect(panel(page, "Samples received")).to_contain_text("0 complete0 partial1 empty")


def test_one_dead_reading_is_unknown_while_the_others_go_on(start_site, visit, expect):
    site = start_site(steady(0, 3), now=3)
    site.wait_until(200)
    site.send(infra(200), reading(200, celsius=None))
    page = visit(site, "/?factory=north")
    expect(panel(page, "Score")).to_contain_text("84 / 100Warning")
    expect(panel(page, "Why")).to_contain_text("No current reading of temperature")
    expect(panel(page, "Last readings")).to_contain_text(re.compile("pi24 °C, 3 min.* ago50%"))
    site.send(reading(199))
    expect(panel(page, "Score")).to_contain_text("100 / 100Safe")


def test_camera_that_never_worked_leaves_no_score(start_site, visit, expect):
    site = start_site()
    site.send(infra(0), reading(0, dead=["ai_result"]))
    page = visit(site, "/?factory=north")
    expect(panel(page, "Score")).to_contain_text("\u2013 / 100No score")
    expect(panel(page, "Why").locator("li")).to_have_text(
        ["No current reading of fire, fall, bend"]
    )


def test_worst_node_is_shown_with_every_cause_and_each_alert_by_name(start_site, visit, expect):
    site = start_site()
    nodes = [{"node_id": "a", "ready": True, "disk_usage_percent": 76}, {"node_id": "b"}]
    burning = reading(0, celsius=90, fire=1, fall=0.97, pressure=989, node="a")
    site.send(message("infra_state", 0, {"nodes": nodes}), burning, reading(0, node="b"))
    page = visit(site, "/?factory=north")
    for said in "Temperature is extreme, at 90 °C", "at 989 hPa", "A disk is 76% full":
        expect(panel(page, "Why")).to_contain_text(said)
    for said in "nearly sure of a fire, scoring 1", "nearly sure of a fall, scoring 0.97":
        expect(panel(page, "Recent alerts")).to_contain_text(said)
    expect(panel(page, "Last readings").locator("tbody tr")).to_contain_text(["a90 °C", "b24 °C"])
    expect(Chart(page, "Temperature", site, 1).legend).to_have_text("90 °C")


def test_partial_bucket_is_hatched_and_says_what_it_has(start_site, visit, expect):
    site = start_site(without(steady(0, 1220), 400, 430), now=1220)
    page = visit(site, "/?factory=north&hours=6")
    strip, heat = (Chart(page, title, site, 6) for title in ("Samples received", "Temperature"))
    expect(strip.panel).to_contain_text("3 complete1 partial0 empty")
    expect(strip.panel).to_contain_text("19:05\u201319:10 90 of 100")
    expect(heat.point_at(450)).to_contain_text("Partial: 90 of 100 samples")
    stripes = heat.ink(450, "warning")
    assert len(stripes) > 10 and max(stripes) - min(stripes) > 0.8
    assert heat.ink(900, "warning") == []


def test_charts_share_a_cursor_and_a_zoom_by_mouse_and_keyboard(start_site, visit, expect):
    warm = [(second, reading(second, celsius=30, pressure=1001)) for second in range(600, 920, 3)]
    site = start_site([*steady(0, 600), *warm], now=920)
    page = visit(site, "/?factory=north")
    heat, pressure = (Chart(page, title, site, 1) for title in ("Temperature", "Pressure"))
    expect(pressure.legend).to_have_text("1,001 hPa")
    heat.point_at(300)
    expect(pressure.legend).to_have_text("1,008.4 hPa")

    page.mouse.down()
    heat.point_at(580)
    page.mouse.up()
    page.mouse.move(0, 0)
    expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()
    pressure.panel.locator(".plot").focus()
    page.keyboard.press("End")
    expect(pressure.tip).to_contain_text("8 Jun 19:09:")
    expect(heat.legend).to_have_text("24 °C")
    page.get_by_role("button", name="Reset zoom").click()
    pressure.panel.locator(".plot").press("End")
    expect(heat.legend).to_have_text("30 °C")

    page.get_by_role("button", name="48 h").click()
    expect(page.get_by_role("link", name="CSV")).to_have_attribute(
        "href", "/factory/api/factories/north/series.csv?hours=48"
    )
    page.reload()
    expect(page.get_by_role("button", name="48 h")).to_have_attribute("aria-pressed", "true")


def test_new_factory_appears_with_its_causes_equipment_images_and_refusals(
    start_site, visit, expect
):
    site = start_site()
    page = visit(site, "/?factory=north")
    expect(page.get_by_text("No message has come from this factory")).to_be_visible()
    cluster = {
        "nodes": [{"node_id": "a", "ready": True, "disk_usage_percent": 81}, {"node_id": "b"}],
        "workloads": [{"name": "vision", "status": "CrashLoopBackOff", "restart_count": 7}],
        "devices": {"camera": {"available": False}},
    }
    site.send(message("infra_state", 0, cluster), reading(0, celsius=35))
    for said in (
        "No workload is runningtakes off 24, caps the score at 49",
        "Only 1 of 2 nodes ready (b)takes off 10, caps the score at 84",
        "Required device unavailable: camera",
    ):
        expect(panel(page, "Why")).to_contain_text(said)
    expect(panel(page, "Nodes")).to_contain_text("bNot ready")
    expect(panel(page, "Workloads")).to_contain_text("CrashLoopBackOff7")
    expect(panel(page, "Devices")).to_contain_text("cameraUnavailable")
    expect(panel(page, "Disk")).to_contain_text("a81%")

    site.upload(0, "FALLEN")
    site.send(message("image_snapshot", 1, {"s3_key": "never/uploaded.png"}))
    site.send(reading(9000), reading(9000, factory="south"))
    for _ in "live", "and as it is stored":
        gallery = panel(page, "Snapshot images")
        gallery.scroll_into_view_if_needed()
        expect(gallery.get_by_alt_text("FALLEN")).to_have_js_property("naturalWidth", 1)
        expect(gallery).to_contain_text("Not in the store")
        expect(page.locator(".refusal summary")).to_contain_text(["9000 s ahead of the clock"])
        expect(page.locator(".refusal")).to_have_count(1)
        page.reload()


def test_text_from_devices_stays_text_on_the_page_and_in_the_csv(start_site, visit, expect):
    markup = "<img src=x onerror=alert(1)><b>"
    factory, formula = f"={markup}%20?&\"'é", '=HYPERLINK("x"),\n1'
    names = markup, formula, "__proto__", "\u202e" + "w" * 3000
    cluster = {
        "nodes": [{"node_id": it, "role": it, "cpu_usage_percent": -1e99} for it in names],
        "workloads": [{"name": it, "namespace": it, "status": it} for it in names],
        "devices": {it: {"status": it, "last_seen_at": it} for it in names},
    }
    own = {"factory": factory, "environment_type": markup}
    site = start_site()
    site.send(
        message("infra_state", 0, cluster, **own),
        reading(0, celsius=1e100, sound=markup, **own),
        message("image_snapshot", 0, {"event_type": markup, "s3_key": "javascript:1"}, **own),
        message(markup, 0, {}, **own),
    )
    page = visit(site)
    page.locator(".fleet").get_by_role("link", name=factory).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(factory)
    for title in "Data", "CPU", "Nodes", "Workloads", "Devices", "Snapshot images":
        expect(panel(page, title)).to_contain_text(markup)
    expect(panel(page, "Refused messages")).to_contain_text(markup)
    expect(page.locator("main [onerror], main img[src=x]")).to_have_count(0)
    assert not overflows(page)
    assert not overflows(visit(site, f"/?factory={quote(factory)}", viewport=NARROW))

    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["factory_id"] for row in rows} == {f"'{factory}"}
    assert {row["node"] for row in rows} == {"", f"'{formula}", markup, *names[2:]}
    assert {row["value"] for row in rows if row["node"]} == {"-1e+99"}


def test_a_month_is_zoomed_down_to_samples_and_the_address_restores_it(start_site, visit, expect):
    site = start_site(steady(0, 1220), now=1220)
    page = visit(site, "/?factory=north")
    page.get_by_role("button", name="30 d").click()
    expect(page.locator(".resolution")).to_contain_text("60-minute buckets")
    heat = Chart(page, "Temperature", site, 720)
    heat.point_at(1220 - 86_400)
    page.mouse.down()
    heat.point_at(1220)
    page.mouse.up()
    expect(page.locator(".resolution")).to_contain_text("5-minute buckets")
    page.go_back()
    expect(page.locator(".resolution")).to_contain_text("60-minute buckets")
    page.goto(f"{site.url}/?factory=north&hours=720&from={ms(100)}&to={ms(200)}")
    expect(page.locator(".resolution")).to_have_text("Every sample")


def test_a_field_that_the_contract_does_not_name_gets_a_chart(start_server, visit, expect):
    server = start_server(command=("factory", "up"))
    message = reading(time.time() - ms(0) / 1000, factory="factory-a")
    message["payload"]["sensor"]["<i>co2</i>"] = 412
    assert server.call("/factory/messages", message)[0] == 200
    page = visit(server, "/?factory=factory-a")
    expect(panel(page, "sensor.<i>co2</i>").locator(".legend")).to_contain_text("pi412")
