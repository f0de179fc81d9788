"""Finds the connector for an address by its URL scheme. What has no scheme is a file,
except that an output which ends in a slash is a folder of Parquet files.

A new connector is a folder whose `connector.py` has the functions of `Connector`, and a line in
`_FOLDERS`. A folder is named as text, so that a run imports only the connectors that it uses.
"""

import os
import re
from importlib import import_module

from tailrace.connectors.protocols import Connector
from tailrace.model.errors import UsageError

_FOLDERS = {
    "": "file",
    "http": "http",
    "https": "http",
    "kafka": "kafka",
    "mqtt": "mqtt",
    "mqtts": "mqtt",
    "postgres": "postgresql",
    "postgresql": "postgresql",
    "s3": "parquet",
    "sqlite": "sqlite",
}


class Registry:
    """The built-in connectors, and those that a user's files have added."""

    def __init__(self) -> None:
        self._added: dict[str, Connector] = {}

    def add(self, scheme: str, connector: Connector) -> None:
        """It wins over a built-in one, so that a later release cannot take a scheme away."""
        if scheme in self._added:
            raise UsageError(f"Two files define a connector for {scheme}://.", fix="Give only one.")
        self._added[scheme] = connector

    def find(self, location: str, *, is_output: bool = False) -> Connector:
        scheme = _scheme_of(location)
        if is_output and not scheme and re.search(r"/(\?every=.*)?\Z", location):
            return _built_in("parquet")
        if scheme in self._added:
            return self._added[scheme]
        if scheme not in _FOLDERS:
            known = ", ".join(f"{each}://" for each in _FOLDERS | self._added if each)
            raise UsageError(
                f"An address that starts with {scheme}:// cannot be read or written.",
                fix=f"Give a file, -, or one of {known}. --connectors FILE.py adds others.",
            )
        return _built_in(_FOLDERS[scheme])


def _built_in(folder: str) -> Connector:
    connector: Connector = import_module(f"tailrace.connectors.{folder}.connector")
    return connector


def address_digest(location: str) -> str:
    """Tell addresses apart by their options too, but store no password and survive a new one."""
    from hashlib import sha256  # It is slow to import.

    return sha256(ascii(re.sub(r"(?<=://)[^/?]*@", "", location)).encode()).hexdigest()[:16]


def shown(location: str) -> str:
    """Return an address without its login and options, which may hold a password."""
    if not _scheme_of(location):
        return location
    scheme, _, rest = location.partition("://")
    is_web = scheme.lower() in ("http", "https")  # A webhook's path is its password.
    login, _, rest = rest.rpartition("@")
    end = r"[/?#]" if is_web else r"\?"
    # An @ after that end may be in a password on either side of it.
    return f"{scheme}://{'...' if re.search(end, login) else re.split(end, rest)[0]}"


def _scheme_of(location: str) -> str:
    scheme, mark, _ = location.partition("://")
    return scheme.lower() if mark and not os.path.exists(location) else ""
