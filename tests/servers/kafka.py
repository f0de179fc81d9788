"""Apache Kafka: one KRaft node on loopback, from the jars that `make kafka` fetches."""

import subprocess
from pathlib import Path

import pytest
from servers.process import HOST, Server, free_port, program

JARS = Path(__file__).resolve().parents[2] / ".kafka"
JAVA_SOURCES = Path(__file__).resolve().parents[1] / "kafka" / "java"
SMALL_JVM = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
USER, PASSWORD = "tester", "not-a-secret"

_CLUSTER_ID = "dGFpbHJhY2UtdGVzdGluZw"
_SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{host}:{controller}
controller.listener.names=CONTROLLER
listeners=PLAIN://{host}:{port},CONTROLLER://{host}:{controller}{secure}
listener.security.protocol.map=PLAIN:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL
inter.broker.listener.name=PLAIN
log.dirs={folder}/logs
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=8000000
log.index.size.max.bytes=1000000
log.retention.ms=-1
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
"""
_SECURE_SETTINGS = """
sasl.enabled.mechanisms=PLAIN
listener.name.secure.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
ssl.keystore.type=PEM
ssl.keystore.location={folder}/keystore.pem
"""


class Kafka(Server):
    """With `secure`, a second port asks for SASL over TLS; `certificate` is what to trust."""

    start_seconds = 180

    def __init__(self, folder, *, secure=False, jvm=SMALL_JVM):
        port, self.secure_port = free_port(), free_port()
        self.address = f"{HOST}:{port}"
        self.certificate = folder / "certificate.pem"
        listener = f",SECURE://{HOST}:{self.secure_port}" if secure else ""
        places = {"host": HOST, "port": port, "controller": free_port(), "folder": folder}
        text = _SETTINGS.format(secure=listener, **places)
        if secure:
            text += _SECURE_SETTINGS.format(user=USER, password=PASSWORD, **places)
            self._certify(folder)
        (settings := folder / "server.properties").write_text(text)
        formatting = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", settings]
        subprocess.run(java(*SMALL_JVM, *formatting), check=True, capture_output=True)
        super().__init__(java(*jvm, "kafka.Kafka", settings), port, folder / "kafka.log")

    def _certify(self, folder):
        key = folder / "key.pem"
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=kafka", "-addext"]
        files = ["-keyout", key, "-out", self.certificate]
        command = [program("openssl"), *request, f"subjectAltName=IP:{HOST}", *files]
        subprocess.run(command, check=True, capture_output=True)
        (folder / "keystore.pem").write_text(key.read_text() + self.certificate.read_text())


def java(*arguments):
    """Return the command that runs a class, or a source file, with Kafka's jars."""
    if not any(JARS.glob("kafka_*.jar")):
        pytest.skip("Apache Kafka is not installed: run `make kafka`")
    settings = ["-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return [program("java"), *settings, "-cp", f"{JARS}/*", *arguments]


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    pytest.importorskip("confluent_kafka")
    with Kafka(tmp_path_factory.mktemp("kafka"), secure=True) as broker:
        yield broker
