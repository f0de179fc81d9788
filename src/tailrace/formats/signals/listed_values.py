"""Messages that list their values, each with its name. A place in such a list means nothing."""

from typing import Any

from msgspec import Struct

# The list's field, and those of an item's name, value and time.
_SHAPES = (
    ("values", "id", "v", "t"),  # Kepware's IoT Gateway.
    ("metrics", "name", "value", "timestamp"),  # Sparkplug, written as JSON.
)


class NamedValue(Struct):
    name: str
    value: Any = None
    time: Any = None
    fault: str | None = None  # Why it is no reading.
    device: str = ""  # Added to the name of the message's device.


def listed_values(document: dict[str, Any]) -> list[NamedValue]:
    """Return a document's values, or none if it has another shape."""
    for field, name, value, time in _SHAPES:
        items = document.get(field)
        if type(items) is list and all(
            type(item) is dict and type(item.get(name)) is str and value in item for item in items
        ):
            return [
                NamedValue(
                    item[name],
                    item[value],
                    item.get(time, document.get("timestamp")),
                    "its quality is bad" if item.get("q") is False else None,
                )
                for item in items
            ]
    return []
