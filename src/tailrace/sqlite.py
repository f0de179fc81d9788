"""A SQLite file of an application's own in a data folder, which `tailrace backup` copies too."""

from tailrace.state.sqlite_file import FileFormat, SqliteFile

__all__ = ["FileFormat", "SqliteFile"]
