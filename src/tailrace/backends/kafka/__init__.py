"""The backend on a Kafka cluster: topics hold the catalog, the records and the state."""
