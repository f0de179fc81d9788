"""Messages that are about a device, and hold no measurement: last wills, and discovery."""

import re
from typing import Any

# The last level of a topic that carries a last will, or the birth that undoes it.
STATUS_LEVELS = frozenset(
    ("lwt", "availability", "available", "online", "connected", "status", "state", "$state", "will")
)
_ONLINE = {"online": True, "connected": True, "offline": False, "disconnected": False}
_HOMIE = {"ready": True, "lost": False}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_DISCOVERY = re.compile(
    r"homeassistant/.+/config|tasmota/discovery/.+"
    r"|(?:.+/)?zigbee2mqtt/bridge/(?:devices|definitions|groups|extensions|converters|info)"
)


def is_online(level: str, value: Any) -> bool | None:
    """Return what a payload on one of STATUS_LEVELS says, or None if it says something else."""
    if type(value) is dict and len(value) == 1:  # Zigbee2MQTT sends {"state": "online"}.
        value = value.get("state", value.get("status"))
    if type(value) not in (str, bool, int):
        return None
    word = str(value).lower()
    if level in ("online", "connected", "available", "lwt") and word in _BOOLEANS:
        return _BOOLEANS[word]
    return _HOMIE[word] if level == "$state" and word in _HOMIE else _ONLINE.get(word)


def is_discovery(topic: str) -> bool:
    """Say whether a topic lists devices and their settings, which would be thousands of signals."""
    return _DISCOVERY.fullmatch(topic) is not None
