from contextlib import ExitStack
from pathlib import Path

import pytest
from browser.chromium import chromium
from browser.plant_site import Site

PATIENCE_MS = 20_000


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With one worker for all of these, there is one browser at a time."""
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.xdist_group("browser"))


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, so it must be gone before other tests want one."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    return expect


@pytest.fixture
def visit(browser):
    """Open a page in Seoul. A script error, a breach of the policy or a request to any other
    server fails the test."""
    faults = []

    def on_console(entry):
        if entry.type == "error" and not entry.text.startswith("Failed to load resource"):
            faults.append(entry.text)

    def open_page(server, path="/", **options):
        defaults = {"timezone_id": "Asia/Seoul", "viewport": {"width": 1280, "height": 900}}
        page = stack.enter_context(browser.new_context(**defaults | options)).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", on_console)
        page.on("request", lambda it: it.url.startswith(server.url) or faults.append(it.url))
        page.goto(server.url + path)
        page.wait_for_selector("[data-connection=live]")
        return page

    with ExitStack() as stack:
        yield open_page
    assert faults == []


@pytest.fixture
def start_site(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda *history, **more: stack.enter_context(
            Site(tmp_path_factory.mktemp("site"), *history, **more)
        )
