"""Telling a broker's address from a path. An address may hold a password, so it is never quoted."""

import os
from collections.abc import Iterable

from tailrace.model.errors import UsageError


def is_kafka(location: str) -> bool:
    return location.lower().startswith("kafka://")


def is_mqtt(location: str) -> bool:
    """Raises UsageError for an address of any other kind."""
    scheme, mark, _ = location.partition("://")
    if not mark or is_kafka(location) or os.path.exists(location):
        return False
    if scheme.lower() not in ("mqtt", "mqtts"):
        cause = f"An address that starts with {scheme}:// cannot be read or written."
        raise UsageError(
            cause, fix="Give a file, -, kafka://HOST:PORT or mqtt[s]://HOST:PORT/TOPIC."
        )
    return True


def shown(location: str) -> str:
    if not is_mqtt(location):
        return location
    from tailrace.connectors.mqtt.address import MqttAddress

    return str(MqttAddress.parse(location))


def check_distinct(inputs: Iterable[str], outputs: Iterable[str]) -> None:
    """Refuse an output that is also read, under any name or as standard input."""
    taken = set(map(_identity, inputs))
    if os.path.isfile("/dev/stdin"):
        taken.add(_identity("/dev/stdin"))
    for location in outputs:
        if location == "-" or is_mqtt(location) or is_kafka(location):
            continue
        identity = _identity(os.path.expanduser(location))
        if identity in taken and identity != _identity(os.devnull):
            raise UsageError(
                f"{location} is written and also read, or written twice.",
                fix="Write to another file.",
            )
        taken.add(identity)


def _identity(path: str) -> object:
    """Return a value that all names of one file share, hard links too."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
