"""Addresses and properties files."""

import pytest

from tailrace.model.errors import UsageError

pytest.importorskip("confluent_kafka")

from tailrace.connectors.kafka.settings import KafkaAddress, KafkaSettings


def read(tmp_path, text):
    (tmp_path / "p").write_text(text)
    return KafkaSettings.read("localhost:9092", str(tmp_path / "p"))


def test_javas_names_become_librdkafkas(tmp_path):
    settings = read(
        tmp_path,
        """# A comment.
        ksql.streams.sasl.jaas.config=x.ScramLoginModule required username='a b' password="p=;";
        ssl.keystore.location: me.pem
        ssl.endpoint.identification.algorithm=
        key.serializer=org.example.Unused
        commit.interval.ms 500
        """,
    )
    assert settings.client == {
        "sasl.username": "a b",
        "sasl.password": "p=;",
        "ssl.key.location": "me.pem",
        "ssl.certificate.location": "me.pem",
        "ssl.endpoint.identification.algorithm": "none",
    }
    assert settings.number("tailrace.commit.interval.ms", 100) == 500
    assert "p=;" not in repr(settings)


def test_a_prefix_gives_a_setting_to_one_kind_of_client(tmp_path):
    settings = read(tmp_path, "linger.ms=1\nproducer.linger.ms=2\nproducer.buffer.memory=9\ntypo=1")
    assert settings.of("producer") == {"linger.ms": "2", "typo": "1"}
    assert settings.of("consumer") == {"linger.ms": "1", "typo": "1"}


def test_a_store_that_only_java_can_read_is_refused(tmp_path):
    with pytest.raises(UsageError, match="is JKS, and only PEM"):
        read(tmp_path, "ssl.truststore.location=trust.jks")


@pytest.mark.parametrize("url", ["kafka://localhost", "kafka://u:p@h:1", "kafka://h:1?start=now"])
def test_a_wrong_address_is_refused(url):
    with pytest.raises(UsageError):
        KafkaAddress.parse(url)
