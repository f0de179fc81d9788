"""What the pipeline has stored, for dashboards and commands. It works on any stores."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import json

from tailrace.factory.contract.times import format_ms, format_time
from tailrace.factory.stores import layout
from tailrace.factory.stores.interfaces import LAST_KEY, Item, Stores

_REFUSED_DAYS = 7


class Reader:
    """Times are epoch ms, and a range includes both its ends."""

    def __init__(self, stores: Stores, bucket_minutes: int = 5) -> None:
        self._table, self._objects = stores.table, stores.objects
        self._bucket_minutes = bucket_minutes

    def factory_ids(self) -> list[str]:
        items = self._table.query(layout.FACTORIES, layout.FACTORY)
        return [item.sk.removeprefix(layout.FACTORY) for item in items]

    def latest(self, factory_id: str) -> Item | None:
        return self._table.get(layout.factory_pk(factory_id), layout.LATEST)

    def history(
        self, factory_id: str, from_ms: int = 0, to_ms: int | None = None
    ) -> Iterator[Item]:
        last = LAST_KEY if to_ms is None else format_ms(to_ms)
        pk = layout.factory_pk(factory_id)
        return self._table.query(pk, layout.HISTORY, format_ms(from_ms), last)

    def graph(self, factory_id: str, from_ms: int = 0, to_ms: int | None = None) -> Iterator[Item]:
        """Yield the buckets that start in the range."""
        first = format_time(from_ms + -from_ms % 1000)  # These keys have no fraction.
        last = LAST_KEY if to_ms is None else format_time(to_ms - to_ms % 1000)
        prefix = layout.graph_prefix(self._bucket_minutes)
        return self._table.query(layout.factory_pk(factory_id), prefix, first, last)

    def alerts(self, factory_id: str | None = None, limit: int | None = 50) -> list[dict[str, Any]]:
        """Return the last week's alerts, newest first. `unsent` ones still wait for the webhook."""
        pk = layout.alert_log_pk(factory_id)
        items = list(self._table.query(pk, layout.RAISED, descending=True, limit=limit))
        oldest = items[-1].sk.removeprefix(layout.RAISED) if items else LAST_KEY
        unsent = {it.sk for it in self._table.query(layout.UNSENT_ALERTS, layout.RAISED, oldest)}
        return [json.decode(item.body) | {"unsent": item.sk in unsent} for item in items]

    def refused(self, now_ms: int, limit: int = 50) -> list[dict[str, Any]]:
        """Return the last week's refused messages, newest first: `received_at, reason, message`."""
        days = (layout.day_folder(now_ms - n * layout.DAY_MS) for n in range(_REFUSED_DAYS + 1))
        keys = (
            key
            for day in days
            for key in sorted(self._objects.keys(f"{layout.REFUSED}/{day}/"), reverse=True)
        )
        bodies = filter(None, map(self._objects.get, islice(keys, limit)))
        return list(map(json.decode, bodies))
