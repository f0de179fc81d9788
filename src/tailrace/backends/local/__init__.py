"""The backend of a data folder: the catalog, topic logs and state in one SQLite file."""
