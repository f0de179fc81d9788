"""The driver: it reads a run's sources into the engine, and writes query results to its sinks."""
