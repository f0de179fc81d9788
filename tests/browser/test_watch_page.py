"""The page of `tailrace watch`."""

import time
from urllib.parse import urlencode

import pytest
from browser.drawing import ODD, PHONE, Plot, asked, settled
from browser.looking import overflows, panel
from paho.mqtt.publish import single
from servers.watching import DAY, HOUR, MINUTE, SECOND, Watching

pytestmark = pytest.mark.slow

T0 = int(time.time()) * 1000 // DAY * DAY - 3 * DAY
PEAK, OUTAGE = T0 + 5 * HOUR, T0 + 20 * HOUR


def now_ms():
    return int(time.time() * 1000)


def readings():
    for at in range(T0, T0 + 30 * HOUR, 30 * SECOND):
        if not OUTAGE + 3 * MINUTE <= at < OUTAGE + 2 * HOUR:
            yield "hall/press", "temp", at, 95.0 if at == PEAK else 20.0
    for hours, value in (0, 1.0), (1, 2.0), (28, 3.0):
        yield f"hall/{ODD}", ODD, T0 + hours * HOUR, value
        yield f"hall/{ODD}", "mode", T0 + hours * HOUR, f"=mode {value:g}"


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    with Watching(tmp_path_factory.mktemp("watch"), list(readings())) as started:
        yield started


def address(**params):
    return f"/?{urlencode({'from': T0, 'to': T0 + 30 * HOUR} | params)}"


def test_the_first_message_ends_the_waiting_and_what_is_wrong_is_said(
    mosquitto, start_server, visit, expect
):
    source = f"mqtt://127.0.0.1:{mosquitto.port}/plant/#"
    server = start_server(source, "--max-signals", "2", command=("watch",))
    page = visit(server)
    expect(page.locator(".waiting")).to_contain_text(f"Listening to {source}")
    payload = '{"temp": 21.5, "online": false, "third": 3}'
    single("plant/press", payload, qos=1, retain=True, hostname="127.0.0.1", port=mosquitto.port)
    expect(panel(page, "temp").locator(".legend")).to_contain_text("21.5")
    expect(page.locator(".facts")).to_contain_text("Timed by arrival: its messages have no time")
    expect(page.locator(".signal.stale .value")).to_have_text(["false", "21.5"])
    notices = page.get_by_role("list", name="Notices")
    expect(notices).to_contain_text("plant/press is offline")
    expect(notices).to_contain_text("Refused1 value of new signals")
    server.kill()
    expect(page.locator("#lost")).to_contain_text("Lost the server")


def test_a_files_rows_open_at_their_own_times(start_server, visit, expect, tmp_path):
    rows = (f"2019-03-0{day}T12:00:00Z,{day}.5" for day in range(1, 10))
    (tmp_path / "export.csv").write_text("\n".join(["time,level", *rows, ""]))
    page = visit(start_server(tmp_path / "export.csv", command=("watch",)))
    expect(page.locator(".caption")).to_contain_text("2019-03-01 17:09:36 to 2019-03-10")
    expect(page.locator(".signal.stale .value")).to_have_text("9.5")
    expect(page.locator(".signal .spark path[d^=M]")).to_be_attached()


def test_buckets_show_the_peak_and_the_outage_and_a_zoom_loads_raw_values(plant, visit, expect):
    page = visit(plant, address(device="hall/press"))
    temp = Plot(page, "temp")
    expect(page.locator(".caption")).to_contain_text("5-minute rows")
    expect(temp.panel).to_contain_text("silent")
    assert max(temp.ink(PEAK + 150_000)) > 0.8
    assert temp.ink(OUTAGE + HOUR) == []
    assert temp.ink(OUTAGE + 150_000, "warning") and not temp.ink(PEAK, "warning")
    expect(temp.point_at(OUTAGE + 150_000)).to_contain_text("Partial: 6 of 10 values")
    temp.drag(PEAK - HOUR, PEAK + HOUR)
    expect(page.locator(".caption")).to_contain_text("Raw values")
    assert max(Plot(page, "temp").ink(PEAK)) > 0.8


def test_signals_of_two_devices_are_compared_and_one_is_a_step_line(plant, visit, expect):
    page = visit(plant, address(device="hall/press", to=T0 + 10 * HOUR))
    for name in "temp", ODD, "mode":
        page.get_by_label(f"Compare {name}").check()
    page.reload()
    values = Plot(page, "Values")
    expect(values.panel.locator(".legend .text")).to_have_text(["press · temp", f"{ODD} · {ODD}"])
    held = [round(max(values.ink(T0 + hours * HOUR, "line-1")), 2) for hours in (2, 9)]
    assert held[0] == held[1]
    expect(Plot(page, "States").point_at(T0 + 9 * HOUR)).to_contain_text("=mode 2")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert ",'=mode 2" in download.value.path().read_text()


def test_an_alert_on_an_odd_name_is_tried_created_and_fires(plant, visit, expect):
    page = settled(visit(plant, address(device=f"hall/{ODD}")))
    panel(page, "mode").get_by_role("button", name="Alert me when").click()
    page.keyboard.type("=mode 2")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("tbody td").nth(1)).to_have_text("27 h")
    dialog.get_by_role("button", name="Create alert").click()
    expect(dialog).to_contain_text("Created.")
    page.keyboard.press("Escape")
    plant.send(f"hall/{ODD}", "mode", now_ms(), "=mode 2")
    expect(page.get_by_role("list", name="Notices")).to_contain_text(f"hall/{ODD}")


def test_a_phone_shows_the_tree_or_the_charts_and_the_keyboard_is_enough(plant, visit, expect):
    page = visit(plant, **PHONE, color_scheme="dark")
    expect(page.locator(".signal .spark path[d^=M]").first).to_be_attached()
    page.keyboard.press("/")
    page.keyboard.type("PRESS te")
    expect(page.locator(".rows li")).to_have_count(2)
    assert not overflows(page)
    for key in "ArrowDown", "ArrowDown", "Enter":
        page.keyboard.press(key)
    expect(panel(page, "temp")).to_be_visible()
    expect(panel(page, "Devices")).to_be_hidden()
    assert not overflows(page) and asked(page)["search"] == "PRESS te"
    page.locator("main").get_by_role("link", name="Devices").click()
    expect(page.get_by_label("Search devices")).to_have_value("PRESS te")


def test_only_what_is_unreadable_is_a_notice_and_its_link_says_why(
    mosquitto, start_server, visit, expect
):
    messages = {
        "homeassistant/sensor/a/config": '{"name": "a"}',
        "plant/press": '{"temp": NaN, "rpm": 1}',
        "plant/tank": f'{{"ts": {now_ms()}, "level": 1}}',
    }
    for topic, payload in messages.items():
        single(topic, payload, qos=1, retain=True, hostname="127.0.0.1", port=mosquitto.port)
    server = start_server(f"mqtt://127.0.0.1:{mosquitto.port}/#", command=("watch",))
    both = [("signal", '["plant/tank","level"]'), ("signal", '["plant/press","rpm"]')]
    page = visit(server, f"/?{urlencode(both)}")
    expect(page.locator(".facts")).to_contain_text("plant/press: Timed by arrival")
    expect(page.get_by_role("list", name="Notices")).to_contain_text("Unreadable1 message or value")
    page.get_by_role("link", name="The SQL console says why").click()
    expect(page.locator(".work")).to_contain_text('The value of "temp" was left out')
    expect(page.locator(".work")).not_to_contain_text("discovery")
