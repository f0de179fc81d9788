"""The connector for `sqlite://`."""

from tailrace.connectors.database.connector import DatabaseConnector
from tailrace.connectors.sqlite.table import SqliteTable

_connector = DatabaseConnector(SqliteTable)
sources, sink = _connector.sources, _connector.sink
