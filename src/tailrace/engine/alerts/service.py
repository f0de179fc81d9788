"""An engine's alerts, with the threads that deliver them and that look for the built-in ones."""

import re
from collections import Counter
from collections.abc import Mapping
from time import monotonic
from typing import TYPE_CHECKING

from tailrace.engine.alerts.built_in import BUILT_IN, Monitor
from tailrace.engine.alerts.host import Host
from tailrace.engine.alerts.tracker import AlertTracker
from tailrace.model.errors import UsageError

if TYPE_CHECKING:
    from tailrace.engine.alerts.delivery import Delivery

_CLOSING_SECONDS = 5.0


class AlertService(AlertTracker):
    """Call `close` outside a transaction, and all else inside one."""

    def __init__(self, engine: Host) -> None:
        super().__init__(engine)
        self.kinds |= {name: [kind.label] for name, kind in BUILT_IN.items()}
        self.deliveries: dict[str, Delivery] = {}
        self.monitor: Monitor | None = None
        self._named_unbound: set[str] = set()

    def watch_engine(self) -> None:
        """Start the built-in alerts."""
        if self.monitor is None:
            self.monitor = Monitor(self)
            self.monitor.start()

    def bind(self, urls: Mapping[str, str]) -> None:
        """Give names their addresses. Rows wait for these names until another run binds others."""
        from tailrace.connectors.notifications.targets import target_of  # They are slow to import.
        from tailrace.engine.alerts.delivery import Delivery

        for name in urls:
            if not re.fullmatch(r"[\w.-]+", name):
                fix = "Write NAME=URL, with a name of letters, digits, dots and hyphens."
                raise UsageError("A notification's target has no usable name.", fix=fix)
        for name, target in [(name, target_of(name, url)) for name, url in urls.items()]:
            if name.lower() not in self.deliveries:
                self.deliveries[name.lower()] = delivery = Delivery(self, name.lower(), target)
                self.wakers[delivery.name] = delivery.wake
            self.deliveries[name.lower()].target = target
        self.state.settings["targets"] = sorted(self.deliveries)
        self.watch_engine()

    def follow(self) -> None:
        super().follow()
        for source in self.engine.catalog.sources.values() if self.deliveries else ():
            for name in source.alert.notify if source.alert else ():
                if name.lower() not in self.deliveries and name not in self._named_unbound:
                    self._named_unbound.add(name)
                    self.engine.log.warn(f"Alert {source.name} names {name}, which is not bound.")

    def lacking(self) -> dict[str, int]:
        """Return, for each target that lacks some, the rows that wait or that this run gave up."""
        queue = self.state.queue
        counts = Counter({name: len(queue.waiting(name)) for name in queue.targets()})
        return counts + Counter({name: each.given_up for name, each in self.deliveries.items()})

    def close(self) -> None:
        """Give the targets a few seconds for the rows that wait."""
        if self.monitor is not None:
            self.monitor.stop()
        deadline = monotonic() + _CLOSING_SECONDS
        for delivery in self.deliveries.values():
            delivery.end()
        for delivery in self.deliveries.values():
            delivery.join(max(deadline - monotonic(), 0))
