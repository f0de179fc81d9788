import re
import signal

from browser.looking import overflows, panel
from factory.plant import infra, reading, steady
from servers.tailrace import Tailrace

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def healthy(factory, second=0, **values):
    return infra(second, factory=factory), reading(second, factory=factory, **values)


def test_simulation_shows_three_live_factories_with_history(visit, expect, tmp_path):
    with Tailrace(tmp_path, "--simulate", command=("factory", "up")) as server:
        page = visit(server)
        expect(page.locator(".fleet .name")).to_have_count(3)
        page.locator(".fleet").get_by_role("link", name="factory-c").click()
        page.get_by_role("button", name="6 h").click()
        expect(panel(page, "Samples received")).to_contain_text(re.compile(r"3\d complete"))
        page.get_by_role("link", name="SQL console").click()
        page.get_by_role("button", name="FACTORY_STATE", exact=True).click()
        expect(page.locator(".grid")).to_contain_text("factory-a")


def test_empty_fleet_says_how_to_begin_and_then_fills_live_worst_first(start_site, visit, expect):
    site = start_site()
    page = visit(site)
    expect(page.locator(".fleet")).to_contain_text("No factory has sent a message yet")
    site.send(*healthy("a"), *healthy("b", celsius=39), *healthy("c"), infra(0, factory="d"))
    expect(page.locator(".fleet .name")).to_have_text(["b", "d", "a", "c"])
    expect(page.locator(".fleet .level")).to_have_text(["Warning", "No score", "Safe", "Safe"])

    page.locator(".fleet").get_by_role("link", name="c", exact=True).focus()
    site.wait_until(9)
    site.send(reading(4, fire=0.99, factory="c"))
    cells = ["c", "49", "Danger", "AI is nearly sure of a fire, scoring 0.99 (pi)", "Normal", "5 s"]
    expect(page.locator(".fleet tbody tr").first.locator("td")).to_have_text([*cells, "9 s"])
    expect(page).to_have_title("1 in danger · tailrace")
    expect(panel(page, "Recent alerts").locator(".alert").first).to_contain_text("nearly sure")
    page.keyboard.press("Enter")  # The focus has moved with its row.
    expect(page.get_by_role("heading", level=1)).to_have_text("c")


def test_thousand_factories_can_be_ranked_filtered_and_searched(start_site, visit, expect):
    site = start_site()
    heat = {n: 39 if n % 100 == 7 else 24 for n in range(1000)}
    site.send(*(it for n in heat for it in healthy(f"plant-{n}", celsius=heat[n])))
    page = visit(site)
    names = page.locator(".fleet .name")
    expect(page.locator(".tile b")).to_have_text(["1,000", "0", "10", "990", "0"])
    expect(names).to_have_count(50)
    site.send(reading(1, fire=0.99, factory="plant-999"))
    expect(names.first).to_have_text("plant-999")

    page.get_by_role("button", name="Warning").click()
    expect(names).to_have_text([f"plant-{n}" for n in range(7, 1000, 100)])
    page.get_by_role("button", name="Warning").click()
    for _ in range(3):
        page.get_by_role("button", name="Show more").click()
    expect(names).to_have_count(1000)
    page.keyboard.type("/nowhere")
    expect(page.locator(".fleet")).to_have_text("No factory matches.")
    page.get_by_role("searchbox").fill("T-512")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("plant-512")


def test_lost_server_is_said_and_what_was_missed_is_read_on_return(start_site, visit, expect):
    site = start_site(steady(0, 60), now=60)
    pages = visit(site), visit(site, "/?factory=north"), visit(site, "/console")
    site.kill()
    for page in pages:
        expect(page.locator("#lost")).to_contain_text("Lost the server. What you see is from")
    site.start()
    site.send(reading(60, fire=0.99))
    for page in pages:
        expect(page.locator("#lost")).to_be_hidden()
    expect(pages[0].locator(".fleet .level")).to_have_text("Danger")
    expect(panel(pages[1], "Score")).to_contain_text("49 / 100")


def test_server_that_goes_silent_counts_as_lost(start_site, visit, expect):
    site = start_site()
    page = visit(site)
    site.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#lost")).to_be_visible()
    site.process.send_signal(signal.SIGCONT)
    expect(page.locator("#lost")).to_be_hidden()


def test_zone_and_theme_follow_the_system_until_they_are_chosen(start_site, visit, expect):
    site = start_site()
    site.send(*healthy("north", fire=0.99))
    page = visit(site, color_scheme="dark")
    expect(page.locator(".alert")).to_contain_text("8 Jun 19:00:00")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("button", name="UTC").click()
    page.get_by_role("button", name="light and dark").click()
    for _ in "at once", "and after a reload":
        expect(page.locator(".alert")).to_contain_text("8 Jun 10:00:00")
        expect(page.locator("html")).to_have_css("color-scheme", "light")
        page.reload()


def test_every_page_fits_a_phone_and_takes_the_servers_password(start_site, visit):
    secrets = {"TAILRACE_USER": "ada", "TAILRACE_PASSWORD": "a long enough password"}
    site = start_site(steady(0, 400), now=400, environment=secrets)
    login = {"username": "ada", "password": secrets["TAILRACE_PASSWORD"]}
    for path in "/", "/?factory=north", "/console":
        page = visit(site, path, http_credentials=login, **PHONE)
        assert page.evaluate("innerWidth") == 360
        assert not overflows(page)
