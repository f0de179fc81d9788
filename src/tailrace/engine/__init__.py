"""Running queries: the engine, the clock, workers and the public API."""
