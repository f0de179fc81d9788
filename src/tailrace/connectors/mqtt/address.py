"""Where a broker is, and how to log in: `mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT]/TOPIC[?OPTIONS]`.

A URL that does not parse may hold its password anywhere, so no error here quotes one.
"""

import os
import re
from collections.abc import Mapping
from typing import Self
from urllib.parse import unquote

from msgspec import Struct

from tailrace.model.errors import UsageError

PASSWORD_VARIABLE = "TAILRACE_MQTT_PASSWORD"

# Not `urlsplit`, to which the wildcard `#` starts a fragment.
_URL = (
    r"(?i:mqtt(?P<tls>s)?)://(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?"
    r"(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<host>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?"
    r"(?:/(?P<topic>[^?@]*))?(?:\?(?P<options>[^@]*))?"
)
_TLS_OPTIONS = ("ca_file", "cert_file", "key_file")
_OPTIONS = (*_TLS_OPTIONS, "client_id", "protocol", "max_per_second", "rebirth")
_MAX_TOPIC_BYTES = 65_535
_IOT_CORE_HOST = r"(?i).*\.iot(-fips)?\.[\w-]+\.amazonaws\.com(\.cn)?\.?"

IOT_CORE_PER_SECOND = 90  # AWS IoT Core discards what one connection publishes beyond 100.


class MqttAddress(Struct, frozen=True):
    host: str
    port: int = 1883
    topic: str = ""
    tls: bool = False
    user: str | None = None
    password: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    client_id: str | None = None
    protocol: str | None = None  # "5", "3.1.1", or None for 5 unless the broker refuses it.
    max_per_second: str | None = None  # As it was written.
    rebirth: str = "yes"  # Whether an input may ask Sparkplug nodes for their births.

    @classmethod
    def parse(cls, url: str, environment: Mapping[str, str] = os.environ) -> Self:
        parts = re.fullmatch(_URL, url)
        if parts is None or not 0 < int(parts["port"] or 1) < 65_536:
            raise UsageError(
                "The MQTT address is not of the form mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT]/TOPIC.",
                fix="In a password, topic or option, write @ as %40 and ? as %3F; "
                "in a password, also write / as %2F.",
            )
        tls = parts["tls"] is not None
        user = unquote(parts["user"]) if parts["user"] else None
        password = unquote(parts["password"] or "") or environment.get(PASSWORD_VARIABLE)
        return cls(
            parts["host"] or parts["ipv6"],
            int(parts["port"] or (8883 if tls else 1883)),
            unquote(parts["topic"] or ""),
            tls,
            user,
            password if user else None,
            **_options(parts["options"] or "", tls),
        )

    @property
    def broker(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"

    @property
    def publish_rate(self) -> float:
        """How many messages may be published in a second, or 0 for no limit."""
        if self.max_per_second is not None:
            return float(self.max_per_second)
        return IOT_CORE_PER_SECOND if re.fullmatch(_IOT_CORE_HOST, self.host) else 0

    def __str__(self) -> str:
        return f"{self.broker}/{self.topic}" if self.topic else self.broker

    def __repr__(self) -> str:
        return f"<MqttAddress {self}>"


def topic_fault(topic: str, *, wildcards: bool) -> str | None:
    """Say why a broker would refuse this topic, if it would."""
    if not topic:
        return "it is empty"
    if not topic.isprintable() and re.search(r"[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", topic):
        return "it has a control character"
    if len(topic.encode()) > _MAX_TOPIC_BYTES:
        return f"it is longer than {_MAX_TOPIC_BYTES:,} bytes"
    if "+" not in topic and "#" not in topic:
        return None
    if not wildcards:
        return "+ and # are only for subscribing"
    if re.search(r"[^/][+#]|\+[^/]|#.", topic):
        return "+ must be a whole level, and # the whole last level"
    return None


def _options(query: str, tls: bool) -> dict[str, str]:
    pairs = (each.partition("=") for each in query.split("&") if each)
    options = {name: unquote(value) for name, _, value in pairs}
    if not (options.keys() <= set(_OPTIONS) and all(options.values())):
        raise UsageError(
            "The MQTT address has an option that is unknown or empty.",
            fix=f"The options are {', '.join(_OPTIONS)}.",
        )
    if not tls and options.keys() & _TLS_OPTIONS:
        raise UsageError("Certificates need TLS.", fix="Start the address with mqtts://.")
    if "key_file" in options and "cert_file" not in options:
        raise UsageError("The MQTT address has a key_file but no cert_file.", fix="Give both.")
    if options.get("protocol", "5") not in ("5", "3.1.1"):
        raise UsageError("The MQTT protocol is unknown.", fix="Write protocol=5 or protocol=3.1.1.")
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", options.get("max_per_second", "0")):
        raise UsageError("max_per_second is not a number.", fix="Give one, or 0 for no limit.")
    if options.get("rebirth", "no") not in ("yes", "no"):
        raise UsageError("rebirth is neither yes nor no.", fix="Write rebirth=no, or leave it out.")
    return options
