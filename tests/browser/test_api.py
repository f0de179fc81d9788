"""The dashboard's API and the pages' files. These tests need no browser."""

import asyncio
import csv
import gzip
import re
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from browser.plant_site import PNG, Site, next_frame
from factory.plant import infra, message, ms, reading, steady

from tailrace.factory.changes import Changes
from tailrace.factory.dashboard import api, broadcast
from tailrace.factory.dashboard.views import Views
from tailrace.factory.settings import Settings
from tailrace.factory.stores.interfaces import Stores

NORTH = "/factory/api/factories/north"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A bucket that is complete, one that lacks 30 s, an empty one, and then a little more."""
    history = [*steady(0, 570), *steady(900, 930)]
    with Site(tmp_path_factory.mktemp("site"), history, now=930) as started:
        started.wait_until(931)
        yield started


def tracks(series):
    return {(it["metric"], it["node"]): it["points"] for it in series["tracks"]}


def test_buckets_have_their_quality_and_an_empty_one_has_no_point(site):
    series = site.api("factories/north/series?hours=6")
    assert series["quality"] == [[ms(0), 100, 100], [ms(300), 90, 100], [ms(600), 0, 100]]
    found = tracks(series)
    assert found["temperature_celsius", None] == [[ms(0), 24, 24, 24], [ms(300), 24, 24, 24]]
    assert found["cpu_usage_percent", "a"][0][2:] == [10, 16]
    assert found["risk_score", None][2][2] == 49  # Its lowest, once the factory is cut off.


def test_hour_has_each_sample_once_at_its_own_time(site):
    series = site.api("factories/north/series?metric=temperature_celsius")
    times = [*range(0, 570, 3), *range(900, 930, 3)]
    assert tracks(series) == {("temperature_celsius", None): [[ms(it), 24] for it in times]}


def test_missing_reading_is_not_a_zero(site):
    site.send(reading(930, celsius=None, factory="blind"))
    found = tracks(site.api("factories/blind/series"))
    assert ("humidity_percent", None) in found and ("temperature_celsius", None) not in found


def test_csv_has_a_row_for_an_empty_bucket_too(site):
    with site.open(f"{NORTH}/series.csv?hours=6&metric=temperature_celsius") as reply:
        rows = list(csv.reader(reply.read().decode("utf-8-sig").splitlines()))
    assert [",".join(row) for row in rows[-3:]] == [
        "2026-06-08T10:05:00.000Z,north,collection_rate,,0.9,,,90,100,90",
        "2026-06-08T10:05:00.000Z,north,temperature_celsius,,24.0,24.0,24.0,90,100,90",
        "2026-06-08T10:10:00.000Z,north,collection_rate,,0.0,,,0,100,0",
    ]


def test_only_a_factorys_own_images_are_served(site):
    key = site.upload(931, "FIRE", factory="east")
    site.send(message("image_snapshot", 931, {"s3_key": key}, factory="west"))
    with site.open(f"/factory/api/factories/east/image?key={key}") as reply:
        assert (reply.read(), reply.headers["Content-Type"]) == (PNG, "image/png")
    assert site.call(f"/factory/api/factories/west/image?key={key}")[0] == 404
    assert [it["s3_key"] for it in site.api("factories/east/images")["images"]] == [key]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/factory/api/factories/nowhere", 404),
        ("/factory/api/factories/nowhere/series", 404),
        ("/factory/api/factories/north%23x/alerts", 400),
        (f"{NORTH}/image", 404),
        *((f"{NORTH}/series?hours={it}", 400) for it in ("0", "2161", "1.5", "", "%C2%B2")),
        ("/static/1/web/..%2Ffiles.py", 404),
    ],
)
def test_wrong_request_is_explained(site, path, status):
    got, error = site.call(path)
    assert (got, error["error_code"]) == (status, status * 100) and error["cause"]


def test_every_route_is_documented_and_behind_the_guard(start_site):
    guarded = start_site(environment={"TAILRACE_TOKEN": "a-long-enough-token"})
    docs = (Path(__file__).parents[2] / "docs/dashboard.md").read_text()
    live = SimpleNamespace(stores=Stores(None, None), settings=Settings(), clock=None)
    for path in ("/console", *(route.path for route in api.routes(live))):
        if path.startswith("/factory/api/"):
            assert f"`{path.removeprefix('/factory/api').replace('{id}', 'ID')}" in docs
        assert guarded.call(re.sub(r"{.*}", "main.js", path))[0] == 401


def test_page_allows_only_its_own_scripts_and_they_are_small(site):
    for path in "/", "/console":
        with site.open(path) as reply:
            html, policy = reply.read().decode(), reply.headers["Content-Security-Policy"]
        assert "default-src 'none'; script-src 'self';" in policy and "unsafe" not in policy
        size = 0
        for url in set(re.findall(r'"(/static/[^"]+\.js)"', html)):
            with site.open(url) as reply:
                size += len(body := reply.read())
            with site.open(url, **{"Accept-Encoding": "gzip"}) as reply:
                unpack = gzip.decompress if reply.headers["Content-Encoding"] else bytes
                assert unpack(reply.read()) == body
        assert 50_000 < size < 300_000
    with site.open("/static/1/web/vendor/uPlot.LICENSE.txt") as reply:
        assert b"MIT License" in reply.read()


def test_stream_has_only_its_own_factory_and_ends_with_the_server(start_site):
    site = start_site()
    with site.open(f"{NORTH}/events") as events:
        assert next_frame(events) == {"now_ms": ms(0)}
        site.send(infra(0, factory="south"), reading(0, factory="south"), reading(0, celsius=31))
        while not (frame := next_frame(events))["latest"]:
            pass
        assert tracks({"tracks": frame["samples"]})["temperature_celsius", None] == [[ms(0), 31]]
        assert "south" not in str(frame)
        site.process.terminate()
        assert site.process.wait(timeout=20) == 0
    assert "Traceback" not in site.log()


def test_pages_share_each_frame_and_one_that_stops_reading_is_dropped(monkeypatch):
    monkeypatch.setattr(broadcast, "FRAME_SECONDS", 0.001)
    listeners, views = [], Views(Stores(None, None), Settings())

    @contextmanager
    def subscribe(listener):
        listeners.append(listener)
        listener(Changes())
        yield
        listeners.remove(listener)

    async def watch():
        hub = broadcast.Broadcast(SimpleNamespace(subscribe=subscribe, clock=lambda: 0), views)
        queues = [asyncio.Queue() for _ in range(50)]
        watchers = [broadcast.Watcher(None) for _ in queues]
        pages = asyncio.gather(*map(hub.serve, watchers, [queue.put for queue in queues]))
        await hub.serve(broadcast.Watcher(None), lambda frame: asyncio.Event().wait())
        assert len(listeners) == 1
        for watcher in watchers:
            watcher.stop()
        await pages
        while listeners:  # With no page, the pipeline is left alone.
            await asyncio.sleep(0)
        return [[queue.get_nowait() for _ in range(queue.qsize())] for queue in queues]

    received = asyncio.run(asyncio.wait_for(watch(), 20))
    assert min(map(len, received)) > broadcast.MOST_FRAMES_BEHIND
    assert len({id(frames[5]) for frames in received}) == 1
