"""The examples in the aggregates' definitions, run as queries."""

import pytest

import tailrace
from tailrace.functions.aggregates import definitions

EXAMPLES = [example for each in definitions().values() for example in each.examples.items()]


def test_every_aggregate_has_a_description_and_an_example():
    assert all(each.doc and each.examples for each in definitions().values())


@pytest.mark.parametrize(("example", "expected"), EXAMPLES, ids=[text for text, _ in EXAMPLES])
def test_an_example_gives_its_result(example, expected):
    call, _, columns = example.partition(" where ")
    arrays = {
        name: f"ARRAY[{items}]" for name, items in (c.split(" = ") for c in columns.split("; "))
    }
    picks = ", ".join(f"{array}[i] AS {name}" for name, array in arrays.items())
    with tailrace.connect() as db:
        db.execute(f"""
            CREATE STREAM ticks (i INT) WITH (kafka_topic='ticks', value_format='JSON');
            CREATE STREAM samples AS SELECT {picks} FROM ticks
              WHERE i <= ARRAY_LENGTH({next(iter(arrays.values()))});
        """)
        results = db.subscribe(
            f"SELECT {call} AS answer FROM samples WINDOW TUMBLING (SIZE 10 SECONDS)"
            " GROUP BY 1 EMIT FINAL"
        )
        db.insert("ticks", [{"i": index + 1, "ROWTIME": index * 1000} for index in range(10)])
        db.finish()
        assert repr([row["ANSWER"] for row in results.poll()]) == repr([expected])
