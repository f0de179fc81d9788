"""Options in an address that are for tailrace, and not for the other end."""

import re
from collections.abc import Collection
from urllib.parse import unquote

from tailrace.model.errors import UsageError

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_WORDS = {"second": "s", "sec": "s", "minute": "m", "min": "m", "hour": "h", "day": "d"}


def take_options(location: str, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """Return an address without the named options, and their values."""
    base, _, query = location.partition("?")
    parts = [part for part in query.split("&") if part]
    pairs = [part.partition("=")[::2] for part in parts]
    rest = "&".join(part for part, (name, _) in zip(parts, pairs, strict=True) if name not in names)
    taken = {name: unquote(value) for name, value in pairs if name in names}
    return f"{base}?{rest}" if rest else base, taken


def seconds_of(name: str, text: str) -> float:
    """Read an option such as 30s, 5m or 1h. A bare number is seconds."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)[ +]?([a-z]*)", text.lower())
    unit = _WORDS.get(found[2].removesuffix("s"), found[2]) if found else None
    if not found or unit not in _SECONDS or not float(found[1]):
        fix = f"Write it as in {name}=30s, {name}=5m or {name}=1h."
        raise UsageError(f"The option {name} is not a length of time above zero.", fix=fix)
    return float(found[1]) * _SECONDS[unit]
