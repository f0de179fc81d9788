"""Copying a data folder, also while it is in use.

1. Make the subfolder `unfinished-backup` in the target. No folder that has one can be opened.
2. Copy everything into it, and sync it. The SQLite files of one folder are copied as they were at
   one instant. Those of different folders need not agree: each is a cache of Kafka topics, and
   holds the offset that it has come to.
3. Move the copies up into the target, and remove the subfolder.
"""

import os
import shutil
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tailrace.model.errors import StorageError, UsageError
from tailrace.state.disk import sync_folder
from tailrace.state.snapshots import snapshots
from tailrace.state.sqlite_file import UNFINISHED_BACKUP, check_not_unfinished

_DATABASES = ("tailrace.db", "factory.db")
_LOCKS = ("tailrace.lock", "factory.lock")
_SQLITE_MARK = b"SQLite format 3\0"
_SQLITE_COMPANIONS = ("-wal", "-shm", "-journal")
_FREE_SHARE_WORTH_A_VACUUM = 0.1


def back_up(source: Path, target: Path) -> None:
    try:
        _check(source, target)
        _write(source, target)
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"Cannot back up {source} to {target}: {error}.") from None


def _check(source: Path, target: Path) -> None:
    check_not_unfinished(str(source))
    if not any(any(source.glob(name)) for name in (*_DATABASES, "kafka-*/tailrace.db")):
        raise UsageError(f"{source} is not a data folder.", fix="Give what --data names, first.")
    if target.resolve().is_relative_to(source.resolve()):
        raise UsageError(f"{target} is inside {source}.", fix="Name a folder outside it.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{target} exists and is not empty.", fix="Name a new or empty folder.")


def _write(source: Path, target: Path) -> None:
    draft = target / UNFINISHED_BACKUP
    with ExitStack() as on_failure:
        if not target.exists():
            target.mkdir(mode=0o700, parents=True)
            on_failure.callback(target.rmdir)
        draft.mkdir(mode=0o700)
        on_failure.callback(shutil.rmtree, draft)
        sync_folder(str(target))
        _copy_folder(source, draft)
        on_failure.pop_all()
    for path in list(draft.iterdir()):
        path.rename(target / path.name)
    sync_folder(str(target))
    draft.rmdir()
    sync_folder(str(target))
    sync_folder(str(target.resolve().parent))


def _copy_folder(source: Path, target: Path) -> None:
    paths = sorted(source.iterdir())
    databases = list(filter(_is_database, paths))
    with snapshots(list(map(str, databases))) as readers:
        for path, reader in zip(databases, readers, strict=True):
            with closing(_create(target / path.name)) as copy:
                reader.backup(copy)
    for path in databases:
        _finish_database(path, target / path.name)
    left_out = {path.name + end for path in databases for end in ("", *_SQLITE_COMPANIONS)}
    for path in paths:
        if path.name not in left_out and path.name not in _LOCKS:
            _copy_other(path, target / path.name)
    sync_folder(str(target))


def _copy_other(path: Path, copy: Path) -> None:
    try:
        if path.is_symlink():
            copy.symlink_to(path.readlink())
        elif path.is_dir():
            copy.mkdir(mode=0o700)
            _copy_folder(path, copy)
        elif path.is_file():
            shutil.copyfile(path, copy)
            _sync(copy)
            shutil.copystat(path, copy)
    except (OSError, sqlite3.Error):
        if path.exists():
            raise
        # It was deleted meanwhile, as the state of a query is when the query is dropped.
        shutil.rmtree(copy, ignore_errors=True)


def _is_database(path: Path) -> bool:
    with suppress(FileNotFoundError):
        if path.name not in _DATABASES and path.is_file():
            with path.open("rb") as file:
                return file.read(len(_SQLITE_MARK)) == _SQLITE_MARK
    return path.name in _DATABASES


def _create(path: Path) -> sqlite3.Connection:
    path.touch(mode=0o600)  # The target may be a folder that others can read.
    return sqlite3.connect(path)


def _finish_database(original: Path, path: Path) -> None:
    """Check the copy, and give back the space that the original has freed."""
    with closing(sqlite3.connect(path)) as sql:
        [verdict], [free], [pages] = (
            sql.execute(f"PRAGMA {name}").fetchall()[0]
            for name in ("quick_check(1)", "freelist_count", "page_count")
        )
        if verdict != "ok":
            raise StorageError(f"{original} is damaged, so no backup was made: {verdict}")
        if free > pages * _FREE_SHARE_WORTH_A_VACUUM:
            sql.execute("VACUUM")
    _sync(path)


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
