"""A SQLite file as an output and as a lookup table."""
