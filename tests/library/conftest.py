import pytest

import tailrace

SCRIPT = """
CREATE STREAM readings (device STRING KEY, watts INT) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE totals AS SELECT device, SUM(watts) AS total FROM readings GROUP BY device;
CREATE TABLE peaks AS SELECT device, MAX(watts) AS peak FROM readings
  WINDOW TUMBLING (SIZE 1 MINUTE, IDLE TIMEOUT 2 MINUTES) GROUP BY device EMIT FINAL;
"""


class Clock:
    now_ms = 1_000_000

    def __call__(self):
        return self.now_ms


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def db(clock):
    with tailrace.connect(clock=clock) as connection:
        connection.execute(SCRIPT)
        yield connection
