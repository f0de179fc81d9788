"""Formats in which one payload holds any number of rows, such as SIGNALS.

Every way in uses the same *unpacker*: MQTT, Kafka, HTTP and files. The caller adds payloads, and
then takes their rows as one batch. A row that has a time of its own gives it as ROWTIME.
"""

from bisect import bisect_right
from collections.abc import MutableMapping, Sequence
from typing import Any

from tailrace.formats.sparkplug_nodes import Nodes
from tailrace.model.records import Batch, Field, Unreadable
from tailrace.model.sources import Source

MOST_PAYLOAD_BYTES = 16 * 2**20
_MOST_FAULTS_LISTED = 100  # For one payload. The rest are counted in one last message.
_EXCERPT_BYTES = 2000
_MOST_REMEMBERED = 200_000


class NoReading(ValueError):
    """A payload is sound, but is of a kind that holds no reading. It is logged as `ignored`."""


class Unpacker:
    """Collects the rows of payloads. A subclass implements `unpack` for its format."""

    def __init__(self, fields: Sequence[Field], source: Source) -> None:
        self.fields, self.source = fields, source
        # What must be known of earlier payloads. The caller may put a map here that it commits
        # together with the rows.
        self.memory: MutableMapping[Any, Any] = {}
        self.nodes: Nodes | None = None  # A caller that can ask for Sparkplug births sets this.
        self.unit_ns: int | None = None  # If set, payloads are line protocol with times in this.
        self.rows: list[Any] = []
        self.faults: list[str] = []  # About the parts of the current payload that were left out.
        self._starts: list[int] = []  # For each payload that gave rows, the index of its first.
        self._origins: list[tuple[int, bytes]] = []
        self._unreadable: list[Unreadable] = []
        self._nulled: dict[int, Sequence[str]] = {}

    def unpack(self, topic: str | None, payload: bytes, now_ms: int | None) -> None:
        """Append to `rows` and `faults`. Raise ValueError if the payload cannot be read.

        `topic` is an MQTT topic or a Kafka key, if there is one. `now_ms` is the time of arrival,
        and is None for a file, whose age nobody knows.
        """
        raise NotImplementedError

    def add(self, topic: str | None, payload: bytes, line: int, now_ms: int | None) -> None:
        start = len(self.rows)
        try:
            if len(payload) > MOST_PAYLOAD_BYTES:
                raise ValueError(f"It is larger than {MOST_PAYLOAD_BYTES >> 20} MiB.")
            self.unpack(topic, payload, now_ms)
        except NoReading as error:
            self._unreadable.append(Unreadable(line, str(error), _excerpt(payload), "ignored"))
        except ValueError as error:
            self.faults.append(str(error))
        self.end_payload(start, line, payload)

    def add_keyed(self, key: bytes | None, payload: bytes | None, line: int, now_ms: int) -> None:
        """Add a Kafka message. Bridges from MQTT make the topic its key."""
        self.add(key.decode(errors="replace") if key else None, payload or b"", line, now_ms)

    def end_payload(self, start: int, line: int, payload: bytes) -> None:
        """Say that the rows from index `start` on, and the faults, came from this payload."""
        if self.faults:
            self._note_faults(start, line, payload)
        if len(self.rows) > start:
            self._starts.append(start)
            self._origins.append((line, payload))

    def take(self) -> Batch:
        """Return the rows of the payloads that were added, and start again."""
        starts, origins = self._starts, self._origins

        def origin(index: int) -> tuple[int, str]:
            line, payload = origins[bisect_right(starts, index) - 1]
            return line, _excerpt(payload)

        batch = Batch(self.rows.copy(), origin, self._unreadable, nulled=self._nulled)
        self.rows.clear()
        self._starts, self._origins, self._unreadable, self._nulled = [], [], [], {}
        return batch

    def recall(self, kind: str, name: str) -> Any:
        return self.memory.get(("unpacked", self.source.topic, kind, name))

    def remember(self, kind: str, name: str, value: Any) -> bool:
        """Return False if there is no room for a new name, as ids in topics could be endless."""
        if self.recall(kind, name) is None:
            if (count := self.recall("count", "") or 0) >= _MOST_REMEMBERED:
                return False
            self.memory["unpacked", self.source.topic, "count", ""] = count + 1
        self.memory["unpacked", self.source.topic, kind, name] = value
        return True

    def _note_faults(self, start: int, line: int, payload: bytes) -> None:
        """A payload that gave no row is a skipped record. Otherwise each fault is logged alone."""
        listed, more = self.faults[:_MOST_FAULTS_LISTED], len(self.faults) - _MOST_FAULTS_LISTED
        if len(self.rows) > start:
            self._nulled[start] = listed + _left_out(more)
        else:
            cause = " ".join([listed[0], *_left_out(len(self.faults) - 1)])
            self._unreadable.append(Unreadable(line, cause, _excerpt(payload)))
        self.faults.clear()


def _left_out(count: int) -> list[str]:
    values = "1 more value was" if count == 1 else f"{count:,} more values were"
    return [f"{values} left out."] if count > 0 else []


def _excerpt(payload: bytes) -> str:
    return payload[:_EXCERPT_BYTES].decode(errors="backslashreplace").strip()
