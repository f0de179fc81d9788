"""Where an engine's catalog, logs and state live: in memory, in a data folder, or on Kafka."""
