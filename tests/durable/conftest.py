import pytest

from tailrace.backends.local import block_logs, tails
from tailrace.state.blocks import pages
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


@pytest.fixture
def small_blocks(monkeypatch):
    """Has a few records fill a block, so that a short log is merged often."""
    monkeypatch.setattr(block_logs, "MOST_ROW_BLOCKS", 4)
    monkeypatch.setattr(tails, "FULL_ENTRIES", 60)
    monkeypatch.setattr(tails, "FEWEST_ENTRIES", 0)
    monkeypatch.setattr(pages, "_PAGE_RECORDS", 8)
