"""Live updates as server-sent events.

The pipeline only adds its changes to a queue, and only while a page is open. Once a second they
become one frame for the fleet and one for each watched factory. A frame is encoded once, whatever
the number of its pages. A page that falls behind is dropped: it reconnects and reads afresh.

Silence is a change too. When a factory's data is due to pass a limit of age, its LATEST is read
again and sent, so that no page shows it as safe until the next refresh.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from logging import getLogger

from msgspec import json

from tailrace.factory.changes import Changes
from tailrace.factory.contract.latest import Latest
from tailrace.factory.dashboard.updates import FactoryUpdate, FleetUpdate, Update, share_out
from tailrace.factory.dashboard.views import Views, without_text
from tailrace.factory.live.hub import Live

FRAME_SECONDS = 1.0
MOST_FRAMES_BEHIND = 10


class Watcher:
    """One page. It belongs to the event loop."""

    def __init__(self, factory_id: str | None, *, is_admin: bool = False) -> None:
        self.is_admin = is_admin
        self.factory_id = factory_id  # None for the fleet.
        self._frames: asyncio.Queue[bytes] = asyncio.Queue(MOST_FRAMES_BEHIND)
        self._deadline = asyncio.timeout(None)
        self._is_over = False

    async def relay(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        with suppress(TimeoutError):
            async with self._deadline:
                while True:
                    await write(await self._frames.get())
        self._is_over = True

    def offer(self, frame: bytes) -> None:
        try:
            self._frames.put_nowait(frame)
        except asyncio.QueueFull:
            self.stop()

    def stop(self, reason: object = None) -> None:
        """End `relay`, even in the middle of a write that the page is not taking."""
        if not self._is_over:
            self._is_over = True
            self._deadline.reschedule(0)


class Broadcast:
    def __init__(self, live: Live, views: Views) -> None:
        self._live, self._clock, self._views = live, live.clock, views
        self._watchers: set[Watcher] = set()
        self._changes: deque[Changes] = deque()
        self._due_ms: dict[str, int] = {}  # By factory: when its row changes if nothing comes.
        self._read: deque[tuple[Latest, int]] = deque()  # What pages have read, and when.
        self._sender: asyncio.Task[None] | None = None

    async def serve(self, watcher: Watcher, write: Callable[[bytes], Awaitable[None]]) -> None:
        """The first frame has only the time. All that is committed after it will be sent."""
        self._watchers.add(watcher)
        self._sender = self._sender or asyncio.create_task(self._send())
        watcher.offer(_frame({"now_ms": self._clock()}))
        try:
            await watcher.relay(write)
        finally:
            self._watchers.remove(watcher)

    def expect_news(self, factories: Iterable[Latest], now_ms: int) -> None:
        """A page has read these, so it must be told if they stay silent. Any thread may call."""
        if self._sender:
            self._read.extend((latest, now_ms) for latest in factories)

    async def _overdue(self, now_ms: int) -> dict[str, Latest]:
        """Read the factories that have passed a limit. Another process may have heard from them."""
        for _ in range(len(self._read)):
            latest, read_ms = self._read.popleft()
            if due_ms := self._views.next_limit_ms(latest, read_ms):
                name = latest.factory_id
                self._due_ms[name] = min(due_ms, self._due_ms.get(name, due_ms))
        names = [name for name, due_ms in self._due_ms.items() if due_ms <= now_ms]
        for name in names:
            del self._due_ms[name]
        found = await asyncio.to_thread(lambda: [*map(self._views.latest, names)]) if names else []
        return {it.factory_id: it for it in found if it}

    def _flush(self, overdue: dict[str, Latest]) -> None:
        """Send a frame even if nothing is new, so that a page can tell silence from a loss."""
        now_ms, watched = self._clock(), {watcher.factory_id for watcher in self._watchers}
        row_of = partial(self._views.row, now_ms=now_ms)
        fleet = FleetUpdate(row_of)
        factories = {it: FactoryUpdate(row_of, now_ms) for it in watched if it}
        self._changes.appendleft(Changes(latest=overdue))
        for _ in range(len(self._changes)):
            fleet.add(changes := self._changes.popleft())
            if factories:
                share_out(changes, factories)
        for name, latest in fleet.latest.items():
            if due_ms := self._views.next_limit_ms(latest, now_ms):
                self._due_ms[name] = due_ms
        updates: dict[str | None, Update] = {it: factories[it] if it else fleet for it in watched}
        bodies = {it: {"now_ms": now_ms, **update.body()} for it, update in updates.items()}

        @cache
        def frame(factory_id: str | None, is_admin: bool) -> bytes:
            body = bodies[factory_id]
            return _frame(body if is_admin else body | {"refused": without_text(body["refused"])})

        for watcher in self._watchers:
            watcher.offer(frame(watcher.factory_id, watcher.is_admin))

    async def _send(self) -> None:
        try:
            with self._live.subscribe(self._changes.append):
                while self._watchers:
                    await asyncio.sleep(FRAME_SECONDS)
                    self._flush(await self._overdue(self._clock()))
        except Exception:
            getLogger("tailrace").exception("A live update failed, so pages will read afresh.")
            for watcher in self._watchers:
                watcher.stop()
        self._changes.clear()
        self._read.clear()
        self._due_ms.clear()
        self._sender = None


def _frame(body: object) -> bytes:
    return b"data: %b\n\n" % json.encode(body)
