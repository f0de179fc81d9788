"""The HTTP server: ksqlDB's REST API, bulk inserts and metrics, over a data folder."""
