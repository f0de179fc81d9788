"""Tells what kind of payload a device has sent, and hands it to the code for that kind."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from msgspec import json
from msgspec.structs import astuple

from tailrace.formats.influx.lines import (
    is_line,
    lines_of,
    parse_line,
    parse_series,
    text_of,
    to_ms,
)
from tailrace.formats.json_values import REFUSALS, parse_json
from tailrace.formats.signals.clocks import NO_CLOCK, Clocks
from tailrace.formats.signals.devices import DevicePattern
from tailrace.formats.signals.documents import Documents
from tailrace.formats.signals.readings import Readings
from tailrace.formats.signals.senders import Sender, Senders
from tailrace.formats.signals.sparkplug import Sparkplug
from tailrace.formats.signals.statuses import is_online
from tailrace.formats.unpacking import NoReading, Unpacker
from tailrace.model.records import Field
from tailrace.model.sources import Source

_decode = json.Decoder().decode
_MOST_SERIES = 2**17


class SignalUnpacker(Unpacker):
    def __init__(self, fields: Sequence[Field], source: Source) -> None:
        super().__init__(fields, source)
        text = source.value_format.device_pattern
        self.pattern = DevicePattern(text) if text else None
        self.readings, self.clocks = Readings(fields, self.rows, self.faults), Clocks(self)
        self.documents = Documents(self.readings, self.clocks, self.pattern)
        self.default_topic = source.topic  # For payloads that come with none.
        self._sparkplug = Sparkplug(self, self.readings, self.clocks, self.pattern)
        self._senders = Senders(self.pattern)
        self._series = lru_cache(_MOST_SERIES)(self._name_series)

    def unpack(self, topic: str | None, payload: bytes, now_ms: int | None) -> None:
        sender, start = self._senders[topic or self.default_topic], len(self.rows)
        self.readings.start = start
        if sender.refusal:
            raise NoReading(sender.refusal)
        if sender.is_sparkplug and payload[:1] != b"{":
            self._sparkplug.add(sender.topic, payload, now_ms)
        elif self.unit_ns:
            self._add_lines(sender.topic, text_of(payload), now_ms)
        else:
            try:
                value = _decode(payload)
            except REFUSALS:
                self._add_text(sender, payload, now_ms, by_id=not topic)
            else:
                self._add_value(sender, value, now_ms, by_id=not topic)
        if len(self.rows) == start and not self.faults:
            raise ValueError("It holds no value.")

    def _add_value(self, sender: Sender, value: Any, now_ms: int | None, *, by_id: bool) -> None:
        kind = type(value)
        if sender.status and (online := is_online(sender.status, value)) is not None:
            self.readings.add_online(sender.parent, online, NO_CLOCK)
        elif kind is float:
            row = self.readings.row(sender.parent, sender.signal, value, None, NO_CLOCK[1], None)
            self.rows.append(row)
        elif kind is dict:
            self.documents.add(sender, value, now_ms, by_id=by_id)
        elif kind is list and any(type(item) is dict for item in value):
            for index, item in enumerate(value):
                try:
                    if type(item) is not dict:
                        raise ValueError(f"Item {index} of the array is not an object.")
                    self.documents.add(sender, item, now_ms, by_id=by_id)
                except ValueError as error:
                    self.faults.append(str(error))
        else:
            self.readings.add(sender.parent, sender.signal, value, NO_CLOCK)

    def _add_text(self, sender: Sender, payload: bytes, now_ms: int | None, *, by_id: bool) -> None:
        """Add a payload that is not strict JSON."""
        payload = payload.removeprefix(b"\xef\xbb\xbf").strip(b" \t\r\n\0")  # C strings end in 0.
        if not payload:
            raise ValueError("The message is empty.")
        if payload.startswith((b"{", b"[{", b"[\n")):
            self._add_faulty_json(sender, payload, now_ms, by_id=by_id)
            return
        try:
            text = payload.decode()
        except UnicodeDecodeError:
            raise ValueError("It is neither text nor Sparkplug B.") from None
        if "=" in text and is_line(text):
            self._add_lines(sender.topic, text, now_ms)
        elif by_id:
            raise ValueError("It is neither JSON nor line protocol, and has no topic to name it.")
        elif text.replace("\n", "").replace("\r", "").replace("\t", "").isprintable():
            self._add_value(sender, text, now_ms, by_id=by_id)
        else:
            raise ValueError("It is neither text nor Sparkplug B.")

    def _add_faulty_json(
        self, sender: Sender, payload: bytes, now_ms: int | None, *, by_id: bool
    ) -> None:
        """Add JSON that holds a NaN or bytes that are not UTF-8, or that is one object a line."""
        start, lines = len(self.rows), payload.split(b"\n")
        are_objects = len(lines) > 1 and lines[0].rstrip().endswith(b"}")
        for text in filter(bytes.strip, lines) if are_objects else [payload]:
            try:
                self._add_value(sender, parse_json(text), now_ms, by_id=by_id)
            except ValueError as error:
                self.faults.append(str(error))
        rows, self.rows[start:] = self.rows[start:], []
        for row in rows:
            try:
                json.encode(values := astuple(row))
            except UnicodeError:
                self.readings.refuse(ascii(values[1])[1:-1], "it is not UTF-8 text")
            else:
                if values[2] is None or values[2] - values[2] == 0:
                    self.rows.append(row)
                else:
                    self.readings.refuse(values[1], "it is not a finite number")

    def _add_lines(self, topic: str, text: str, now_ms: int | None) -> None:
        for _, line in lines_of(text):
            try:
                series, fields, time = parse_line(line, self.faults)
                if self.unit_ns and self.unit_ns > 1 and time is not None:
                    time = to_ms(time, self.unit_ns) * 10**6
                device, prefix = self._series(topic if self.pattern else "", series)
            except ValueError as error:
                self.faults.append(str(error))
            else:
                self.readings.add_all(
                    device, prefix, fields, self.clocks.stamp(device, time, now_ms)
                )

    def _name_series(self, topic: str, series: str) -> tuple[str, str]:
        return self.documents.series(topic, *parse_series(series))
