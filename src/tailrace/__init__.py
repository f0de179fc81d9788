"""Event-time streaming SQL."""
