"""DEDUPLICATE_BY compares a time column as it was written."""

import tailrace


def test_times_within_one_millisecond_are_not_repeats():
    fractions = ["000000001", "000000002", "000000001", "5", "000000002", "5"]
    with tailrace.connect() as db:
        db.execute(
            "CREATE STREAM r (dev VARCHAR, ts VARCHAR, n INT) WITH (KAFKA_TOPIC='r',"
            " VALUE_FORMAT='JSON', TIMESTAMP='ts', DEDUPLICATE_BY='dev, ts');"
        )
        passed = db.subscribe("SELECT n FROM r EMIT CHANGES")
        times = [f"2026-01-01T00:00:00.{fraction}Z" for fraction in fractions]
        db.insert("r", [{"dev": "a", "ts": time, "n": n} for n, time in enumerate(times)])
        assert [row["N"] for row in passed.poll()] == [0, 1, 3]
