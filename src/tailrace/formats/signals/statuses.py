"""Messages that are about a device, and hold no measurement: last wills, discovery, commands."""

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
    r"(?:.+/)?(?:homeassistant/.+/config|tasmota/discovery/.+"
    r"|zigbee2mqtt/bridge/(?:devices|definitions|groups|extensions|converters|info))"
)
_BRIDGE = re.compile(r"(?:.+/)?zigbee2mqtt/bridge/(?:logging|event|request/.+|response/.+)")
_COMMAND = re.compile(r"spBv1\.0/[^/]+/[ND]CMD/.+")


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


def why_ignored(topic: str) -> str | None:
    """Return why a topic's messages give no signals, or None if they may."""
    if _DISCOVERY.fullmatch(topic):
        return "It describes devices for discovery, and holds no reading."
    if _BRIDGE.fullmatch(topic):
        return "It tells of the work of Zigbee2MQTT's bridge, and holds no reading."
    if _COMMAND.fullmatch(topic):
        return "It is a Sparkplug command, and holds no reading."
    return None
