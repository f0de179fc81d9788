"""The connector for `postgresql://` and `postgres://`."""

from tailrace.connectors.database.connector import DatabaseConnector
from tailrace.connectors.postgresql.table import PostgresTable

_connector = DatabaseConnector(PostgresTable)
sources, sink = _connector.sources, _connector.sink
