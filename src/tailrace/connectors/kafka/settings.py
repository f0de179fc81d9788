"""Where a cluster is and how to log in: an address, and a properties file.

The file may use librdkafka's names or Java's, so one written for Kafka's own tools works as it is.
"""

import re
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Struct

from tailrace.connectors.kafka.java_properties import from_java
from tailrace.model.errors import UsageError

# These are for tailrace itself, or for the Schema Registry, and never reach a client.
_OWN_PREFIXES = ("tailrace.", "ksql.", "schema.registry.", "basic.auth.")
_STREAMS_PREFIX = "ksql.streams."
# Kafka Streams' prefixes for one kind of client. A later one wins over an earlier.
_ROLES = {
    "global.consumer.": "consumer",
    "restore.consumer.": "consumer",
    "consumer.": "consumer",
    "main.consumer.": "consumer",
    "producer.": "producer",
    "admin.": "admin",
}
_TOPIC_PREFIX = "topic."
_CLIENT_TOPIC_NAMES = ("topic.metadata.", "topic.blacklist")  # These are librdkafka's.
# Names in ksqlDB's files for settings that are tailrace's own.
_OWN_NAMES = {
    "ksql.internal.topic.replicas": "tailrace.replication.factor",
    "ksql.internal.topic.min.insync.replicas": "topic.min.insync.replicas",
    "consumer.auto.offset.reset": "tailrace.auto.offset.reset",
    "auto.offset.reset": "tailrace.auto.offset.reset",
    "commit.interval.ms": "tailrace.commit.interval.ms",
    "replication.factor": "tailrace.replication.factor",
}
_LINE = re.compile(r"\s*([^\s=:#!][^\s=:]*)\s*[=:\s]\s*(.*)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class KafkaSettings(Struct, frozen=True):
    servers: str  # HOST:PORT, or several with commas between.
    client: dict[str, str] = {}  # In librdkafka's names.
    own: dict[str, str] = {}
    by_role: dict[str, dict[str, str]] = {}  # In place of `client`, where a kind has its own.
    internal_topics: dict[str, str] = {}  # Settings of changelogs and repartition topics.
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
        written = {_OWN_NAMES.get(name, name): value for name, value in written.items()}
        own = {name: written.pop(name) for name in list(written) if name.startswith(_OWN_PREFIXES)}
        topics = {
            name.removeprefix(_TOPIC_PREFIX): written.pop(name)
            for name in list(written)
            if name.startswith(_TOPIC_PREFIX) and not name.startswith(_CLIENT_TOPIC_NAMES)
        }
        by_role: dict[str, dict[str, str]] = {}
        for prefix, role in _ROLES.items():
            for name in [name for name in written if name.startswith(prefix)]:
                by_role.setdefault(role, {})[name.removeprefix(prefix)] = written.pop(name)
        by_role = {role: from_java(written | names) for role, names in by_role.items()}
        return cls(servers, from_java(written), own, by_role, topics)

    def of(self, role: str) -> dict[str, str]:
        """Return the settings of a "consumer", a "producer" or an "admin"."""
        return self.by_role.get(role, self.client)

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
