"""Change events in the shapes that Debezium sends through Kafka Connect's JSON converter."""

import json

ROWS = "SELECT id, name FROM parts ORDER BY id;"
TABLE = """CREATE TABLE parts (id INT PRIMARY KEY, name STRING, price DECIMAL(8, 2))
  WITH (kafka_topic='parts', value_format='DEBEZIUM_JSON');"""
UNAVAILABLE = "__debezium_unavailable_value"


def event(op, before=None, after=None, fields=None):
    """With `fields`, the schemas of the row's fields by name, it has the schema envelope."""
    payload = {"before": before, "after": after, "source": {"db": "a"}, "op": op, "ts_ms": 1}
    if fields is None:
        return json.dumps(payload)
    row = {"type": "struct", "fields": [{"field": name, **each} for name, each in fields.items()]}
    schema = {"type": "struct", "fields": [row | {"field": "before"}, row | {"field": "after"}]}
    return json.dumps({"schema": schema, "payload": payload})
