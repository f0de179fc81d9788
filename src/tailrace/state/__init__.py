"""The data folder: topic logs, state and positions in SQLite, committed together."""
