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
    taken = set(map(os.path.realpath, inputs))
    for location in outputs:
        if location == "-" or is_mqtt(location) or is_kafka(location):
            continue
        path = os.path.realpath(os.path.expanduser(location))
        if path in taken and path != os.devnull:
            raise UsageError(
                f"{location} is written and also read, or written twice.",
                fix="Write to another file.",
            )
        taken.add(path)
