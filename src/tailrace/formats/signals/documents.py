"""A JSON object to readings. Its leaves are the signals, unless it has a shape that is known."""

from functools import lru_cache
from typing import Any

from tailrace.formats.influx.lines import series_name
from tailrace.formats.signals import opc_ua
from tailrace.formats.signals.clocks import NO_CLOCK, WRONG_CLOCK, Clocks
from tailrace.formats.signals.devices import DevicePattern, id_names
from tailrace.formats.signals.listed_values import listed_values
from tailrace.formats.signals.readings import MOST_NAME_LENGTH, Readings, Stamp
from tailrace.formats.signals.senders import Sender

Document = dict[str, Any]


def _spellings(*names: str) -> list[str]:
    """Return each name as in event_time, EVENT_TIME, Event_time, EventTime and eventTime."""
    found = []
    for name in names:
        joined = name.title().replace("_", "")
        found += [name, name.upper(), name.capitalize(), joined, joined[0].lower() + joined[1:]]
    return found


# A field with one of these names is the time, even if it is wrong. The likeliest is first.
_SURE_TIMES = _spellings(
    *("rowtime", "timestamp", "time_stamp", "ts", "time", "datetime", "date_time", "event_time"),
    *("@timestamp", "_time", "timestamp_ms", "time_ms", "ts_ms", "unixtime", "unix_time", "epoch"),
)
# One of these is the time only if it can be believed. Otherwise it is a signal, as t for heat.
_POSSIBLE_TIMES = _spellings(
    *(
        "source_timestamp",
        "measured_at",
        "received_at",
        "created_at",
        "last_seen",
        "date",
        "t",
        "tst",
    )
)
_TIME_RANKS = {name: rank for rank, name in enumerate(dict.fromkeys(_SURE_TIMES + _POSSIBLE_TIMES))}
_SURE = frozenset(_SURE_TIMES)
_SHAPE_NAMES = frozenset(
    ("fields", "metrics", "Messages", "Payload", "MetaData", "NodeId", "signal", "SIGNAL", "values")
)
_NOTABLE = frozenset(_TIME_RANKS) | _SHAPE_NAMES
# These wrap a whole message, with its time: Shelly's notifications and Tasmota's status replies.
_ENVELOPES = frozenset(("params", "StatusSNS", "StatusSTS", "data", "payload", "d"))
_ROW_NAMES = frozenset(("device", "signal", "value", "text", "timed_by"))
_ids = lru_cache(maxsize=1024)(id_names)


class Documents:
    def __init__(self, readings: Readings, clocks: Clocks, pattern: DevicePattern | None) -> None:
        self._readings, self._clocks, self._pattern = readings, clocks, pattern
        self._by_fields = pattern if pattern and pattern.fields else None
        self.row_ids: set[str] = set()  # Fields that number the rows, though they sound like ids.

    def add(self, sender: Sender, document: Document, now_ms: int | None, *, by_id: bool) -> None:
        """With `by_id`, the message has no topic, so an id field names the device if it has one."""
        stamp = NO_CLOCK
        if notable := _NOTABLE.intersection(document):
            is_shaped = not _SHAPE_NAMES.isdisjoint(notable)
            if is_shaped and self._add_shaped(sender, document, now_ms):
                return
            stamp = self._take_time(sender.topic, document, notable, now_ms)
        if stamp is NO_CLOCK and not _ENVELOPES.isdisjoint(document):
            inner = document[min(_ENVELOPES.intersection(document))]
            if type(inner) is dict:
                stamp = self._take_time(sender.topic, inner, _SURE.intersection(inner), now_ms)
        device, prefix = sender.device, sender.prefix
        if by_id or self._by_fields:
            device, prefix = self._take_name(sender, document, by_id=by_id)
        self._readings.add_all(device, prefix, document, stamp)

    def series(self, topic: str, measurement: str, tags: dict[str, str]) -> tuple[str, str]:
        """Return the device of an InfluxDB series, and the prefix of its signals."""
        pattern = self._pattern
        named = pattern and pattern.name(topic.split("/"), {"measurement": measurement, **tags})
        if not (pattern and named):
            return _checked(series_name(measurement, tags)), ""
        rest = {name: tag for name, tag in tags.items() if name not in pattern.fields}
        left = series_name("" if "measurement" in pattern.fields else measurement, rest).lstrip(",")
        return _checked(named[0]), left and f"{left}."

    def _take_time(
        self, sender: str, document: Document, names: frozenset[str], now_ms: int | None
    ) -> Stamp:
        """Remove the field that holds the time, and return what it says."""
        found = NO_CLOCK
        ranked = sorted(names, key=lambda n: _TIME_RANKS.get(n, 0)) if len(names) > 1 else names
        for name in ranked:
            if name in _SHAPE_NAMES or type(value := document[name]) in (dict, list):
                continue
            stamp = self._clocks.stamp(sender, value, now_ms)
            if stamp[0] is not None:
                del document[name]
                return stamp
            if name in _SURE and stamp is WRONG_CLOCK:
                del document[name]
                found = stamp
        return found

    def _take_name(self, sender: Sender, document: Document, *, by_id: bool) -> tuple[str, str]:
        """Remove the fields that name the device, and return it and the prefix of its signals."""
        pattern = self._by_fields
        if pattern and (named := pattern.name(sender.topic.split("/"), document)):
            for name in pattern.fields:
                document.pop(name, None)
            return _checked(named[0]), named[1]
        for name in _ids(tuple(document)) if by_id and sender.device is sender.topic else ():
            if (
                type(document[name]) in (str, int)
                and document[name] != ""
                and name not in self.row_ids
            ):
                return _checked(str(document.pop(name))), ""
        return sender.device, sender.prefix

    def _add_shaped(self, sender: Sender, document: Document, now_ms: int | None) -> bool:
        """Add a document that has a known shape, and say whether it had one."""
        metrics = document.get("metrics")
        if _is_metric(document):
            metrics = [document]
        if type(metrics) is list and any(map(_is_metric, metrics)):
            for metric in metrics:
                self._add_metric(sender, metric, now_ms)
        elif found := listed_values(document) or opc_ua.values_in(document):
            device, prefix = self._take_name(sender, document, by_id=False)
            for each in found:
                own = device if device.endswith(each.device) else device + each.device
                if each.fault:
                    self._readings.refuse(each.name, each.fault)
                else:
                    stamp = self._clocks.stamp(own, each.time, now_ms)
                    self._readings.add(own, prefix + each.name, each.value, stamp)
        else:
            return self._add_row(sender, document, now_ms)
        return True

    def _add_metric(self, sender: Sender, metric: Any, now_ms: int | None) -> None:
        """Add one of Telegraf's metrics."""
        if not _is_metric(metric):
            return self._readings.refuse("metrics", "an item lacks its name or its fields")
        tags = {name: str(tag) for name, tag in metric.get("tags", {}).items()}
        try:
            device, prefix = self.series(sender.topic, metric["name"], tags)
        except ValueError as error:
            return self._readings.faults.append(str(error))
        stamp = self._clocks.stamp(device, metric.get("timestamp"), now_ms)
        return self._readings.add_all(device, prefix, metric["fields"], stamp)

    def _add_row(self, sender: Sender, document: Document, now_ms: int | None) -> bool:
        """Add an object that is a row of the stream already, which is how rows go to Kafka."""
        times = _SURE.intersection(document)
        row = {name.lower(): value for name, value in document.items() if name not in times}
        texts = [row.get(name) for name in ("device", "signal", "text", "timed_by")]
        if not (row.keys() <= _ROW_NAMES and "signal" in row and ("value" in row or "text" in row)):
            return False
        if any(text is not None and type(text) is not str for text in texts):
            return False
        (device, signal, text, timed_by), value = texts, row.get("value")
        stamp = self._take_time(sender.topic, document, times, now_ms)
        stamp = (stamp[0], timed_by) if "timed_by" in row else stamp
        device = sender.topic if device is None else _checked(device)
        if value is None or type(value) is float:
            self._readings.rows.append(
                self._readings.row(device, signal, value, text, *stamp[::-1])
            )
        else:
            self._readings.add(device, signal or "", value, stamp)
        return True


def _is_metric(value: Any) -> bool:
    return (
        type(value) is dict
        and type(value.get("fields")) is dict
        and type(value.get("name")) is str
        and type(value.get("tags", {})) is dict
    )


def _checked(device: str) -> str:
    if len(device) > MOST_NAME_LENGTH:
        raise ValueError(f"The name of its device has over {MOST_NAME_LENGTH} characters.")
    return device
