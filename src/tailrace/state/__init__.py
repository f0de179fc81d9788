"""The data folder: topic logs, state stores and offsets in SQLite, committed together."""
