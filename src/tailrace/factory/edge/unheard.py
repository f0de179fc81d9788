"""The files that wait because nobody subscribes to their topic.

Sending all of them again and again would cost a long backlog's whole size each time. So only a
topic's oldest file, its probe, is sent, and the others follow once a subscriber has taken that.
"""

import logging
from collections.abc import Callable

log = logging.getLogger(__name__)


class UnheardTopics:
    def __init__(self) -> None:
        self._files: dict[str, list[str]] = {}  # The names for each topic, oldest first.

    def holds_back(self, topic: str, name: str) -> bool:
        return topic in self._files and name != self._files[topic][0]

    def add(self, topic: str, name: str) -> None:
        if topic not in self._files:
            log.warning(
                "Nobody subscribes to %s, so its files are kept. Start the hub. If a rule of the "
                "broker takes them instead, set AEGIS_PUBLISHER_NEEDS_SUBSCRIBER=no.",
                topic,
            )
            self._files[topic] = [name]
        elif self.holds_back(topic, name):
            self._files[topic].append(name)

    def release(self, topic: str) -> list[str]:
        """Forget a topic that has a subscriber now, and return the files that waited for it."""
        names = self._files.pop(topic, [])
        if names:
            log.info("%s has a subscriber now.", topic)
        return names

    def due(self, can_probe: Callable[[str], bool]) -> list[str]:
        """Return the files to try again: each topic's probe, or all if that cannot be sent."""
        lost = [topic for topic, names in self._files.items() if not can_probe(names[0])]
        released = [name for topic in lost for name in self._files.pop(topic)]
        return released + [names[0] for names in self._files.values()]
