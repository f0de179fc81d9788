"""Reading several SQLite files as they all were at one instant, without stopping their writer.

A read transaction sees one file's latest commit, for as long as it lasts. Two of them start at
different times, and a row that moves from one file to the other in between would be seen twice or
not at all. So each file is asked, before and after, whether it has had a commit. If none has, the
transactions show one instant. That takes far less time than a commit does, so few tries are needed.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from sqlite3 import Connection

from tailrace.model.errors import StorageError
from tailrace.state.sqlite_file import connect

_MOST_TRIES = 100_000


@contextmanager
def snapshots(paths: Sequence[str]) -> Iterator[list[Connection]]:
    """Yield a connection to each file, in a read transaction."""
    with ExitStack() as stack:
        readers, watchers = (
            [stack.enter_context(closing(connect(path, read_only=True))) for path in paths]
            for _ in range(2)
        )
        if not any(_begin_together(readers, watchers) for _ in range(_MOST_TRIES)):
            cause = f"{' and '.join(paths)} change too often to be read at one instant."
            raise StorageError(cause, fix="Try again.")
        yield readers


def _begin_together(readers: list[Connection], watchers: list[Connection]) -> bool:
    before = list(map(_data_version, watchers))
    for reader in readers:
        reader.rollback()
        reader.execute("BEGIN")
        _data_version(reader)  # The transaction starts with its first read.
    return before == list(map(_data_version, watchers))


def _data_version(sql: Connection) -> int:
    """Return a number that changes when another connection commits."""
    return int(sql.execute("PRAGMA data_version").fetchall()[0][0])
