"""Marks on the buckets that need writing. One goes only when all that it stands for is graphed."""

from random import getrandbits

from msgspec import Struct, json

from tailrace.factory.contract.times import format_time
from tailrace.factory.graph.observations import Bucket
from tailrace.factory.stores.interfaces import LAST_KEY, Item, Table
from tailrace.factory.stores.layout import BUCKET, PENDING


class _Mark(Struct):
    factory_id: str
    start_ms: int
    marked_ms: int


def mark(bucket: Bucket, now_ms: int) -> Item:
    # A fresh revision, so that a run which read an earlier mark cannot remove this one.
    sk = f"{BUCKET}{format_time(bucket.start_ms)}#{bucket.factory_id}"
    return Item(PENDING, sk, json.encode(_Mark(*bucket, now_ms)), revision=getrandbits(52) + 1)


def marked(table: Table, before_ms: int | None) -> dict[Bucket, Item]:
    """Return the marks of the buckets that start before this time, oldest first."""
    last = LAST_KEY if before_ms is None else format_time(before_ms)
    items = table.query(PENDING, BUCKET, "", last)
    marks = ((json.decode(item.body, type=_Mark), item) for item in items)
    return {Bucket(it.factory_id, it.start_ms): item for it, item in marks}


def unmark(table: Table, item: Item, read_ms: int) -> None:
    """A mark may land before its observation. While that is possible it stays for the next run."""
    lag_ms = table.write_lag_ms
    if not lag_ms or json.decode(item.body, type=_Mark).marked_ms + lag_ms <= read_ms:
        table.remove(item)
