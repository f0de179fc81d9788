"""How a device is named: by default, or by a DEVICE_PATTERN such as `{2}/{serial}`.

A number in braces is a level of the topic, and a name is a field, a tag or a column. What a pattern
leaves out of a device's name goes in front of its signals, so that they stay apart. With `{2}`,
the topic `plant/press/motor/temp` is the signal `motor.temp` of the device `press`.
"""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

_PART = re.compile(r"\{([^{}]*)\}")
_LEVEL = re.compile(r"-?\d{1,4}", re.ASCII)
_PLAIN = (str, int, float, Decimal)
# The names of a field or a column that says whose row it is. The likeliest is first.
_THINGS = ("device", "machine", "asset", "equipment", "sensor", "meter", "logger", "station")
_ID_NAMES = [
    *(thing + ending for thing in _THINGS for ending in ("id", "", "name")),
    *("deveui", "nodeid", "node", "host", "hostname", "serialnumber", "serial", "id"),
]
_ID_RANKS = {name: rank for rank, name in enumerate(_ID_NAMES)}


class DevicePattern:
    def __init__(self, text: str) -> None:
        """Raises ValueError if the text is no pattern."""
        parts = _PART.split(text)
        self._texts, names = parts[::2], [name.strip() for name in parts[1::2]]
        if not all(names) or any(brace in "".join(self._texts) for brace in "{}"):
            raise ValueError("Each pair of braces must hold a level's number or a field's name.")
        self._parts = [int(name) if _LEVEL.fullmatch(name) else name for name in names]
        if 0 in self._parts:
            raise ValueError("The first level of a topic is {1}, and the last is {-1}.")
        self.fields = [name for name in self._parts if isinstance(name, str)]

    def name(self, levels: Sequence[str], fields: Mapping[str, Any]) -> tuple[str, str] | None:
        """Return the device and the prefix of its signals, or None if a part is missing."""
        device, used = self._texts[0], 0
        for part, text in zip(self._parts, self._texts[1:], strict=True):
            if isinstance(part, int):
                if not 0 <= (index := part - 1 if part > 0 else len(levels) + part) < len(levels):
                    return None
                value, used = levels[index], max(used, index + 1)
            elif (value := _field(fields, part)) is None and part == "topic" and levels:
                value, used = "/".join(levels), len(levels)
            if type(value) not in _PLAIN:
                return None
            device += f"{value}{text}"
        return device, "".join(f"{level}." for level in levels[used:]) if used else ""


def _field(fields: Any, path: str) -> Any:
    if path in fields:
        return fields[path]
    for name in path.split("."):
        fields = fields.get(name) if isinstance(fields, dict) else None
    return fields


def id_names(names: Sequence[str]) -> list[str]:
    """Return the names that may be a device's id, the likeliest first."""
    ranks = {name: _ID_RANKS.get(re.sub(r"[\s_-]", "", name.lower())) for name in names}
    return sorted((n for n in names if ranks[n] is not None), key=lambda name: ranks[name] or 0)
