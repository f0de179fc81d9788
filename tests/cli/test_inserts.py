import pytest

SCRIPT = """CREATE STREAM r (ts BIGINT) WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
INSERT INTO r VALUES (NULL);
SELECT * FROM r EMIT CHANGES;"""


@pytest.mark.parametrize(("command", "status"), [("run q.sql", 2), ("shell", 1)])
def test_insert_of_a_bad_row_fails_the_command_at_its_line(folder, command, status):
    folder.write("q.sql", SCRIPT)
    done = folder.call(command, status, stdin=SCRIPT)
    assert ":2:1: " in done.stderr and "no usable time" in done.stderr
    assert "Inserted." not in done.stdout + done.stderr
