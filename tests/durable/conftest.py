import pytest

from tests.durable.hosts import Host


@pytest.fixture
def hosts(tmp_path):
    """Makes hosts by the name of their folder, or with None in memory, and closes them."""
    made = []

    def make(name, *aggregates):
        made.append(Host(name and tmp_path / name, *aggregates))
        return made[-1]

    yield make
    for host in made:
        host.close()


@pytest.fixture
def db(hosts):
    """A data folder with the stream `r` and the table `t`."""
    host = hosts("data")
    host.execute("""
        CREATE STREAM r (k STRING KEY, v INT) WITH (kafka_topic='r', value_format='JSON');
        CREATE TABLE t (k STRING PRIMARY KEY, v INT) WITH (kafka_topic='t', value_format='JSON');
    """)
    return host
