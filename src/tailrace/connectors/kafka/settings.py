"""Where a cluster is and how to log in: an address, and a properties file.

The file may use librdkafka's names or Java's, so one written for Kafka's own tools works as it is.
"""

import re
from collections.abc import Mapping
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Struct

from tailrace.model.errors import UsageError

# These are for tailrace itself, or for the Schema Registry, and never reach a client.
_OWN_PREFIXES = ("tailrace.", "ksql.", "schema.registry.", "basic.auth.")
_STREAMS_PREFIX = "ksql.streams."
_RENAMED = {
    "max.request.size": "message.max.bytes",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
}
# The formats of a source say how to read it, and tailrace keeps its own positions.
_UNUSED = re.compile(
    r"(key|value)\.(de)?serializer|client\.dns\.lookup|bootstrap\.servers|ssl\.protocol"
    r"|ssl\.enabled\.protocols|listeners"
)
_LINE = re.compile(r"\s*([^\s=:#!][^\s=:]*)\s*[=:\s]\s*(.*)")
_LOGIN = re.compile(r"""\b(username|password)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;]+))""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class KafkaSettings(Struct, frozen=True):
    servers: str  # HOST:PORT, or several with commas between.
    client: dict[str, str] = {}  # In librdkafka's names.
    own: dict[str, str] = {}
    reader_group: str = "_tailrace-reader"

    def __repr__(self) -> str:  # The properties may hold a password.
        return f"KafkaSettings({self.servers!r})"

    @classmethod
    def read(cls, servers: str, path: str | None = None) -> Self:
        servers = servers.removeprefix("kafka://")
        if not all(re.fullmatch(r"[^\s/@]+:\d{1,5}", each) for each in servers.split(",")):
            fix = "Write HOST:PORT, as in localhost:9092, or several with commas between."
            raise UsageError("That is not the address of a Kafka broker.", fix=fix)
        written = read_properties(path) if path else {}
        written = {name.removeprefix(_STREAMS_PREFIX): value for name, value in written.items()}
        own = {name: value for name, value in written.items() if name.startswith(_OWN_PREFIXES)}
        others = {name: value for name, value in written.items() if name not in own}
        for name in ("auto.offset.reset", "commit.interval.ms", "replication.factor"):
            if name in others:
                own[f"tailrace.{name}"] = others.pop(name)
        return cls(servers, _from_java(others), own)

    def of(self, role: str) -> dict[str, str]:
        """Return the settings of a "consumer", a "producer" or an "admin"."""
        return self.client

    def number(self, name: str, default: int) -> int:
        text = self.own.get(name, str(default))
        if not re.fullmatch(r"-?\d+", text):
            raise UsageError(f"The property {name} is {text!r}.", fix="Give a whole number.")
        return int(text)


class KafkaAddress(Struct, frozen=True):
    """`kafka://HOST:PORT[/TOPIC][?option=value&...]`."""

    settings: KafkaSettings
    topic: str | None = None
    group: str | None = None
    start: str = "earliest"
    until: str = "stopped"

    def __str__(self) -> str:
        return f"kafka://{self.settings.servers}{f'/{self.topic}' if self.topic else ''}"

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query, keep_blank_values=True))
        settings = KafkaSettings.read(parts.netloc, options.pop("properties", None))
        choices = {"start": ("earliest", "latest"), "until": ("stopped", "end")}
        for name, value in options.items():
            if name != "group" and value not in choices.get(name, ()):
                fix = "The options are properties=FILE, group=NAME, start=latest and until=end."
                raise UsageError(f"A Kafka address cannot have {name}={value}.", fix=fix)
        return cls(settings, unquote(parts.path[1:]) or None, **options)


def read_properties(path: str) -> dict[str, str]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = re.sub(r"\\\n[ \t]*", "", file.read())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    lines = filter(None, map(_LINE.fullmatch, text.splitlines()))
    return {line[1]: re.sub(r"\\(.)", _unescaped, line[2].rstrip()) for line in lines}


def _unescaped(escape: re.Match[str]) -> str:
    return _ESCAPES.get(escape[1], escape[1])


def _from_java(written: Mapping[str, str]) -> dict[str, str]:
    client = {_RENAMED.get(k, k): value for k, value in written.items() if not _UNUSED.fullmatch(k)}
    for name, *spellings in _LOGIN.findall(client.pop("sasl.jaas.config", "")):
        client[f"sasl.{name}"] = "".join(spellings)
    if client.get("ssl.endpoint.identification.algorithm") == "":
        client["ssl.endpoint.identification.algorithm"] = "none"
    if _store_type(client, "truststore", "PEM"):
        client["ssl.ca.location"] = client.pop("ssl.truststore.location")
    client.pop("ssl.truststore.password", None)
    if _store_type(client, "keystore", "PEM", "PKCS12") == "PEM":
        client["ssl.key.location"] = client.pop("ssl.keystore.location")
        client["ssl.certificate.location"] = client["ssl.key.location"]
    return client


def _store_type(client: dict[str, str], store: str, *readable: str) -> str | None:
    """Take out the type of a key or trust store, and return it if the store is a file."""
    written, path = client.pop(f"ssl.{store}.type", None), client.get(f"ssl.{store}.location")
    if path is None:
        return None
    by_suffix = {"jks": "JKS", "p12": "PKCS12", "pfx": "PKCS12"}
    kind = (written or by_suffix.get(path.rpartition(".")[2].lower(), "PEM")).upper()
    if kind not in readable:
        raise UsageError(
            f"The {store} {path} is {kind}, and only {' or '.join(readable)} can be read.",
            fix="Convert it, with `keytool -list -rfc` or `keytool -importkeystore`.",
        )
    return kind
