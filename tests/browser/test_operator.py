"""What an operator is shown when things go wrong, and how they find their way around."""

from browser.looking import Chart, panel
from factory.plant import infra, reading, steady


def healthy(factory, second=0, **values):
    return infra(second, factory=factory), reading(second, factory=factory, **values)


def plants(count):
    return [f"plant-{n}" for n in range(count)]


def is_in_sight(page, locator):
    box = locator.bounding_box()
    return box["y"] + box["height"] <= page.viewport_size["height"]


def test_alert_says_what_was_seen_where_and_whether_it_still_fires(start_site, visit, expect):
    site = start_site()
    site.send(infra(0), reading(0, fire=0.99, node="a"), reading(0, fall=0.97, node="b"))
    pages = visit(site), visit(site, "/?factory=north")
    fires, falls = (
        [page.locator(".alert", has_text=f"nearly sure of a {said}") for page in pages]
        for said in ("fire, scoring 0.99", "fall, scoring 0.97 (b)")
    )
    for page, fire in zip(pages, fires, strict=True):
        expect(fire.locator(".state")).to_have_text("Firing")
        assert is_in_sight(page, fire)
    expect(pages[1].get_by_role("link", name="Acknowledge or mute")).to_have_attribute(
        "href", "/alerts?alert=FACTORY&search=FACTORY_ID%3Dnorth"
    )

    site.wait_until(9)
    site.send(reading(9, node="a"))
    for page, fire, fall in zip(pages, fires, falls, strict=True):
        for _ in "live", "and as it is stored":
            expect(fire.locator(".state")).to_have_text("Ended 8 Jun 19:00:09")
            expect(fall.locator(".state")).to_have_text("Firing")
            expect(page.locator(".alert").last).to_contain_text("a fire")
            page.reload()

    site.wait_until(310)  # By now only the log knows of the fire.
    assert "fire" not in str(site.api("factories/north")["row"]["alerts"])
    pages[0].reload()
    expect(fires[0].locator(".state")).to_have_text("Ended 8 Jun 19:00:09")


def test_why_names_every_cause_with_its_points_and_node_largest_first(start_site, visit, expect):
    site = start_site()
    hot, burning = reading(0, celsius=35, fall=0.96, node="a"), reading(0, fire=0.99, node="b")
    site.send(infra(0), hot, burning)
    expect(panel(visit(site, "/?factory=north"), "Why").locator("li")).to_have_text(
        [
            "AI is nearly sure of a fire, scoring 0.99 (b)takes off 46, caps the score at 49",
            "Temperature is high, at 35 °C (a)takes off 5",
            "AI is nearly sure of a fall, scoring 0.96 (a)caps the score at 49",
        ]
    )


def test_ai_chart_draws_the_scores_that_alert(start_site, visit, expect):
    site = start_site(steady(0, 30), now=30)
    chart = Chart(visit(site, "/?factory=north"), "AI scores", site, 1)
    expect(chart.legend).to_contain_text("Fire0")

    def heights(tone):
        """The lines are dashed, so several columns are looked at."""
        return {it for second in range(-300, -200, 10) for it in chart.ink(second, tone)}

    for tone, scores in ("danger", [0.95]), ("warning", [0.6, 0.8]):
        found = heights(tone)
        assert all(any(abs(it - score) < 0.02 for it in found) for score in scores)
        assert all(any(abs(it - score) < 0.02 for score in scores) for it in found)


def test_fire_stays_in_sight_while_sixty_factories_are_cut_off(start_site, visit, expect):
    site, names = start_site(), plants(200)
    site.send(*(it for name in names for it in healthy(name)))
    site.send(reading(0, fire=0.99, factory="plant-199", node="cam"))
    live = visit(site)
    for second in 50, 100, 150, 200:
        site.wait_until(second)
        site.send(*(it for name in names[60:] for it in healthy(name, second)))
        site.send(reading(second, fire=0.99, factory="plant-199", node="cam"))
    for page in live, visit(site):
        expect(page.locator(".tile b")).to_have_text(["200", "61", "0", "139", "60"])
        top, alerts = page.locator(".fleet tbody tr").first, page.locator(".alert")
        expect(top).to_contain_text("plant-19949DangerAI is nearly sure of a fire")
        expect(alerts.first).to_contain_text("plant-199AI is nearly sure of a fire")
        expect(alerts.nth(1)).to_contain_text("60 factoriesNo heartbeat")
        assert is_in_sight(page, top) and is_in_sight(page, alerts.nth(1))
    reasons = [it["reason"] for it in site.api("alerts")["alerts"]]
    assert reasons.count("pipeline_status") == 50 and "ai_score_critical_fire" in reasons


def test_factory_with_no_sensor_data_is_not_normal(start_site, visit, expect):
    site = start_site()
    site.send(*healthy("well"), infra(0, factory="blind"))
    page = visit(site)
    page.get_by_role("button", name="Late or cut off").click()
    expect(page.locator(".fleet .name")).to_have_text(["blind"])
    expect(page.locator(".fleet .status")).to_have_text(["No sensor data"])
    expect(panel(visit(site, "/?factory=blind"), "Data")).to_contain_text("No sensor data")


def test_silent_factory_stops_being_safe_at_its_limit_with_no_refresh(start_site, visit, expect):
    site = start_site()
    site.wait_until(5)
    site.send(*healthy("north", 5))
    site.wait_until(65)
    fleet, page = visit(site), visit(site, "/?factory=north")
    expect(panel(page, "Score")).to_contain_text("100 / 100Safe")
    site.wait_until(66)
    expect(panel(page, "Score")).to_contain_text("84 / 100Warning")
    expect(panel(page, "Data")).to_contain_text("Late")
    expect(fleet.locator(".fleet .level")).to_have_text("Warning")
    state = site.api("factories/north")
    assert (state["row"]["score"], state["latest"]["risk"]["score"]) == (84, 100)


def test_long_hole_in_a_first_upload_is_empty_and_has_both_its_dates(start_site, visit, expect):
    end = 300 + 39 * 3600
    site = start_site(now=end + 300)
    site.send(*(it for _, it in [*steady(0, 300), *steady(end, end + 300)]))
    site.wait_until(end + 380)
    strip = panel(visit(site, "/?factory=north&hours=48"), "Samples received")
    expect(strip).to_contain_text("2 complete0 partial468 empty")
    expect(strip).to_contain_text("8 Jun 19:05\u201310 Jun 10:05 no samples")


def test_arrow_keys_stop_at_every_short_peak(start_site, visit, expect):
    heat = dict.fromkeys(range(402, 417, 3), 45) | {429: 40, 597: 33}
    history = [(it, reading(it, celsius=heat.get(it, 24))) for it in range(0, 600, 3)]
    site = start_site(history, now=600)
    page = visit(site, "/?factory=north")
    chart = Chart(page, "Temperature", site, 1)
    expect(chart.legend).to_have_text("33 °C")
    chart.panel.locator(".plot").focus()
    for key in "ArrowLeft", "ArrowRight":
        seen = set()
        for _ in range(14):
            page.keyboard.press(key)
            seen.add(chart.legend.inner_text())
        assert seen >= {"24 °C", "33 °C", "40 °C", "45 °C"}


def test_exact_name_focus_and_filter_survive_finding_a_factory(start_site, visit, expect):
    site = start_site()
    site.send(*(it for name in plants(140) for it in healthy(name)))
    site.send(reading(1, celsius=39, factory="plant-137"))
    page = visit(site)
    names, heading = page.locator(".fleet .name a"), page.get_by_role("heading", level=1)
    page.get_by_role("button", name="Show more").press("Enter")
    expect(names.nth(50)).to_be_focused()

    page.get_by_role("searchbox").fill("plant-1")
    expect(names.first).to_have_text("plant-137")
    page.keyboard.press("Enter")
    expect(heading).to_have_text("plant-1")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("plant-1")
    expect(names).to_have_count(51)

    page.get_by_role("button", name="Warning").click()
    names.click()
    expect(heading).to_have_text("plant-137")
    page.go_back()
    expect(page.get_by_role("button", name="Warning")).to_have_attribute("aria-pressed", "true")
    expect(names).to_have_text(["plant-137"])
