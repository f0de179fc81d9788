"""VALUE_FORMAT=DEBEZIUM_JSON: the change events of a database table."""
