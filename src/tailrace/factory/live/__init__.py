"""The pipeline as a running service: its thread, its inputs, its routes and its streams."""
