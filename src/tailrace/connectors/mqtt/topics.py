"""The topic of each row of an output: `plant/{device}/peak` takes a level from a column.

A value is only ever text. It cannot bring a wildcard, shift the levels that follow it, or reach
the broker's own topics, which start with `$`.
"""

import re
from typing import Any

from tailrace.connectors.mqtt.address import MqttAddress, topic_fault
from tailrace.connectors.protocols import Output
from tailrace.formats.json_values import shown
from tailrace.model.errors import UsageError, suggest
from tailrace.model.text import text_writer

_PART = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[^{}]+|.")


class Topics:
    def __init__(self, address: MqttAddress, output: Output) -> None:
        self._output, self._names = output, [column.name for column in output.columns]
        # Text as it stands, or the place of a column.
        self._parts: list[str | int] = [
            part[0].replace("{{", "{").replace("}}", "}")
            if part[1] is None
            else self._place_of(part[1], address)
            for part in _PART.finditer(address.topic)
        ]
        self._writers = [text_writer(column.type) for column in output.columns]
        self.is_fixed = all(isinstance(part, str) for part in self._parts)
        self._example = "".join(part if isinstance(part, str) else "x" for part in self._parts)
        if fault := topic_fault(self._example, wildcards=False):
            fix = f"Write it as in {address.broker}/plant/alerts."
            raise UsageError(f"Cannot publish to the topic of {address}: {fault}.", fix=fix)

    def of(self, row: Any, *, is_deletion: bool) -> str:
        """Take a row of a `Writer`. Raise ValueError if its values make no topic."""
        if self.is_fixed:
            return self._example
        topic = ""
        for number, part in enumerate(self._parts, 1):
            if isinstance(part, str):
                topic += part
                continue
            name, place = self._names[part], part
            if is_deletion:
                keys = self._output.deletion
                place = keys.index(name) if name in keys else -1
            if (value := getattr(row, f"c{place}", None)) is None:
                raise ValueError(f"The topic needs {name}, which is NULL.")
            text = self._writers[part](value)
            fault = topic_fault(text, wildcards=False)
            if "/" in text and number < len(self._parts):
                fault = "only the topic's last part may have a /"
            if text.startswith("$") and not topic:
                fault = "a topic that starts with $ is the broker's own"
            if fault:
                raise ValueError(f"{name} is {shown(text)}, which cannot be in the topic: {fault}.")
            topic += text
        return topic

    def _place_of(self, name: str, address: MqttAddress) -> int:
        for spelling in str, str.upper:
            if spelling(name) in (names := list(map(spelling, self._names))):
                return names.index(spelling(name))
        fix = f"{suggest(name.upper(), self._names, 'columns')} For a brace itself, write it twice."
        raise UsageError(f"The topic of {address} names {name}, which is no column.", fix=fix)
