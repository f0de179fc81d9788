"""Moves records from inputs into an engine, and its rows to outputs."""
