"""The inputs, each written when it is first needed.

Rows are in arrival order. One in twenty arrives up to 5 s after its event time. That is inside
every workload's grace period, so a streaming engine and a batch query must agree.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

START_MS = 1_778_720_400_000  # 2026-05-14T01:00:00Z
SITES = ["busan", "gdansk", "leeds", "lyon", "porto"]


@dataclass(frozen=True)
class Datasets:
    folder: Path
    events: int
    devices: int
    seed: int

    def path(self, name: str) -> Path:
        path = self.folder / name
        if not path.exists():
            frame = MAKERS[name](self, np.random.default_rng([abs(self.seed), *name.encode()]))
            print(f"Writing {path}", file=sys.stderr)
            self.folder.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".part")
            (frame.write_csv if path.suffix == ".csv" else frame.write_ndjson)(unfinished)
            unfinished.rename(path)
        return path

    def read(self, name: str) -> pl.DataFrame:
        return pl.read_ndjson(self.path(name))

    def count(self, names: Iterable[str]) -> int:
        """Return how many records these inputs hold."""
        return sum(_count_lines(self.path(name)) - name.endswith(".csv") for name in names)


def readings(data: Datasets, rng: Generator) -> pl.DataFrame:
    """Every device reports every 3 s."""
    turn, device = np.divmod(np.arange(data.events), data.devices)
    phase = rng.integers(0, 3_000, data.devices)
    frame = _in_arrival_order(
        rng,
        device_id=device,
        ts=START_MS + turn * 3_000 + phase[device],
        temperature=rng.normal(25, 4, data.events).round(2),
        power_watt=rng.integers(50, 500, data.events),
    )
    text = pl.from_epoch("ts", time_unit="ms").dt.strftime("%Y-%m-%dT%H:%M:%S%.3f")
    return frame.with_columns(text).rename({"ts": "create_ts"})


def patchy_readings(data: Datasets, rng: Generator) -> pl.DataFrame:
    """Each device is silent for one minute in twenty."""
    minute = pl.col("create_ts").str.slice(14, 2).cast(pl.Int64)
    return data.read("readings.jsonl").filter((minute + pl.col("device_id")) % 20 != 19)


def repeated_readings(data: Datasets, rng: Generator) -> pl.DataFrame:
    """One reading in a hundred is sent twice."""
    frame = data.read("readings.jsonl")
    return frame[np.repeat(np.arange(frame.height), 1 + (rng.random(frame.height) < 0.01))]


def first_readings(count: int | None, data: Datasets, rng: Generator) -> pl.DataFrame:
    return pl.read_ndjson(data.path("readings.jsonl"), n_rows=count)


def devices(data: Datasets, rng: Generator) -> pl.DataFrame:
    ids = data.read("readings.jsonl")["device_id"].unique().sort()
    return pl.DataFrame({"device_id": ids, "site": rng.choice(SITES, len(ids))})


def messages(data: Datasets, rng: Generator) -> pl.DataFrame:
    """The readings as a gateway would wrap them."""
    frame = data.read("readings.jsonl")
    site = pl.Series(SITES).gather(frame["device_id"] % len(SITES))
    return frame.with_columns(site=site).select(
        topic=pl.format("plant/{}/line-{}", "site", pl.col("device_id") % 7),
        device=pl.struct(name=pl.format("press-{}", "device_id"), firmware=pl.lit("2.4.1")),
        payload=pl.struct(taken_at="create_ts", metrics=pl.struct("temperature", "power_watt")),
    )


def clicks(data: Datasets, rng: Generator) -> pl.DataFrame:
    """Visits of ten clicks, 1 to 20 s apart; 200 clicks a second overall."""
    visits = max(1, data.events // 10)
    begin = START_MS + rng.integers(0, data.events * 5, (visits, 1))
    return _in_arrival_order(
        rng,
        user_id=np.repeat(rng.integers(0, max(1, data.events // 40), visits), 10),
        ts=(begin + rng.integers(1_000, 20_000, (visits, 10)).cumsum(axis=1)).ravel(),
        page=rng.integers(0, 500, visits * 10),
    ).with_columns(user_id=pl.format("user-{}", "user_id"), page=pl.format("/p/{}", "page"))


def orders(data: Datasets, rng: Generator) -> pl.DataFrame:
    """500 a second."""
    ids = np.arange(max(1, data.events // 2))
    amount = rng.uniform(1, 500, len(ids)).round(2)
    return _in_arrival_order(rng, order_id=ids, ts=START_MS + ids * 2, amount=amount)


def payments(data: Datasets, rng: Generator) -> pl.DataFrame:
    """Nine orders in ten are paid, 0 to 45 s later."""
    placed = data.read("orders.jsonl")
    paid = placed.filter(rng.random(placed.height) < 0.9)
    return _in_arrival_order(
        rng,
        order_id=paid["order_id"].to_numpy(),
        ts=paid["ts"].to_numpy() + rng.integers(0, 45_000, paid.height),
        method=rng.choice(["card", "cash", "wire"], paid.height),
    )


def sales(data: Datasets, rng: Generator) -> pl.DataFrame:
    """500 a second, over as many tills as there are devices."""
    return _in_arrival_order(
        rng,
        till_id=rng.integers(0, data.devices, data.events),
        ts=START_MS + np.arange(data.events) * 2,
        price=rng.uniform(1, 500, data.events).round(2),
        quantity=rng.integers(1, 10, data.events),
    )


def persons(data: Datasets, rng: Generator) -> pl.DataFrame:
    """Nexmark's auction site: of 50 events, 1 is a person, 3 are auctions and 46 are bids."""
    ids = np.arange(max(1, data.events // 50))
    return _in_arrival_order(
        rng,
        id=ids,
        ts=START_MS + ids * _ms_per_person(data),
        city=rng.choice(SITES, len(ids)),
        state=rng.choice(["AZ", "CA", "ID", "OR", "WA", "WY"], len(ids)),
    ).with_columns(name=pl.format("person-{}", "id"))


def auctions(data: Datasets, rng: Generator) -> pl.DataFrame:
    """Sellers are among the newest persons. An auction expires within a minute."""
    ids, step_ms = np.arange(max(1, data.events * 3 // 50)), _ms_per_person(data)
    opened = START_MS + ids * step_ms // 3
    return _in_arrival_order(
        rng,
        id=ids,
        ts=opened,
        expires=opened + rng.integers(10 * step_ms, 60 * step_ms, len(ids)),
        seller=_recent(rng, ids // 3, 1_000),
        category=rng.integers(10, 15, len(ids)),
        reserve=rng.integers(100, 1_000_000, len(ids)),
    ).with_columns(item=pl.format("item-{}", "id"))


def bids(data: Datasets, rng: Generator) -> pl.DataFrame:
    """Bids go to the newest auctions, and come from the newest persons.

    Half come through the site's own channels, and half through partners. Nine partners in ten
    put their number in the URL.
    """
    ids = np.arange(max(1, data.events * 46 // 50))
    frame = _in_arrival_order(
        rng,
        auction=_recent(rng, ids * 3 // 46, 100),
        bidder=_recent(rng, ids // 46, 1_000),
        price=(10 ** rng.uniform(2, 8, len(ids))).astype(np.int64),
        ts=START_MS + ids * _ms_per_person(data) // 46,
        note=rng.choice(["", "cash on collection", "by post", "call once accepted"], len(ids)),
    )
    partner = pl.lit(pl.Series(rng.integers(0, 10_000, len(ids))))
    own = pl.lit(pl.Series(rng.choice(["Web", "App", "Phone", "Mail"], len(ids))))
    is_own = pl.lit(pl.Series(rng.random(len(ids)) < 0.5))
    number = pl.format("&channel_id={}", partner)
    query = pl.when(is_own | (partner % 10 == 0)).then(pl.lit("")).otherwise(number)
    folders = pl.col("auction") % 97, pl.col("bidder"), pl.col("price") % 13
    return frame.with_columns(
        channel=pl.when(is_own).then(own).otherwise(pl.format("partner-{}", partner)),
        url=pl.format("https://example.com/{}/{}/{}/item?page=1{}", *folders, query),
    )


def labels(data: Datasets, rng: Generator) -> pl.DataFrame:
    return pl.DataFrame({"id": np.arange(10_000)}).with_columns(label=pl.format("label-{}", "id"))


MAKERS: dict[str, Callable[[Datasets, Generator], pl.DataFrame]] = {
    "readings.jsonl": readings,
    "readings.csv": partial(first_readings, None),
    "ten_readings.jsonl": partial(first_readings, 10),
    "some_readings.jsonl": partial(first_readings, 100_000),
    "patchy_readings.jsonl": patchy_readings,
    "repeated_readings.jsonl": repeated_readings,
    "devices.jsonl": devices,
    "messages.jsonl": messages,
    "clicks.jsonl": clicks,
    "orders.jsonl": orders,
    "payments.jsonl": payments,
    "sales.jsonl": sales,
    "persons.jsonl": persons,
    "auctions.jsonl": auctions,
    "bids.jsonl": bids,
    "labels.jsonl": labels,
}


def _ms_per_person(data: Datasets) -> int:
    """The auction site has 1,000 events a second, or as few as 50 to fill several windows."""
    return 50 * min(max(1, 60_000 // data.events), 20)


def _recent(rng: Generator, newest: np.ndarray, count: int) -> np.ndarray:
    """Pick, for each of these ids, one of the last `count` ids up to it."""
    return newest - rng.integers(0, np.minimum(newest + 1, count))


def _in_arrival_order(rng: Generator, **columns: np.ndarray) -> pl.DataFrame:
    times = columns["ts"]
    delay = np.where(rng.random(len(times)) < 0.05, rng.integers(0, 5_000, len(times)), 0)
    return pl.DataFrame(columns)[np.argsort(times + delay, kind="stable")]


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 20), b""))
