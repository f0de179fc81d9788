"""`tailrace.db`, which holds an engine's logs, catalog and state."""

from tailrace.state.sqlite_file import FileFormat, SqliteFile

# `blocks.outlines` explains the columns. `data` is last, so that reading the others never walks it.
_BLOCKS = """
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, log INTEGER NOT NULL, run INTEGER NOT NULL,
    first INTEGER NOT NULL, last INTEGER NOT NULL,
    began_ms INTEGER NOT NULL, appended_ms INTEGER NOT NULL,
    oldest_ms INTEGER NOT NULL, newest_ms INTEGER NOT NULL,
    first_window INTEGER, last_window INTEGER,
    count INTEGER NOT NULL, segments INTEGER NOT NULL,
    raw_size INTEGER NOT NULL, size INTEGER NOT NULL, is_merged INTEGER NOT NULL,
    header BLOB NOT NULL, data BLOB NOT NULL);
CREATE INDEX blocks_by_id ON blocks (log, id);
CREATE INDEX blocks_by_position ON blocks (log, run, last);
CREATE INDEX blocks_by_window ON blocks (log, last_window, first_window)
    WHERE last_window NOT NULL;
"""
# The first folders of format 2 lack these, so they are added at any start.
_ADDED_TABLES = """
CREATE TABLE IF NOT EXISTS journal (
    id INTEGER PRIMARY KEY, map INTEGER NOT NULL, count INTEGER NOT NULL, changes BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS journal_by_map ON journal (map);
CREATE TABLE IF NOT EXISTS packed (
    id INTEGER PRIMARY KEY, map INTEGER NOT NULL, last BLOB NOT NULL, count INTEGER NOT NULL,
    keys BLOB NOT NULL, data BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS packed_by_key ON packed (map, last, count);
CREATE TABLE IF NOT EXISTS loose_maps (map INTEGER PRIMARY KEY, written_at INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS loose_maps_by_age ON loose_maps (written_at);
"""
# The backend converts the old blocks, and then drops their table.
_FROM_FORMAT_1 = f"""
ALTER TABLE blocks RENAME TO format_1_blocks;
{_BLOCKS}
INSERT INTO sqlite_sequence
    SELECT 'blocks', seq FROM sqlite_sequence WHERE name = 'format_1_blocks';
"""

_FORMAT = FileFormat(
    name="tailrace",
    version=2,
    application_id=0x7461696C,  # "tail"
    schema=f"""
CREATE TABLE maps (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, shelf TEXT NOT NULL, name TEXT NOT NULL,
    number INTEGER NOT NULL, UNIQUE (owner, shelf, name, number));
CREATE TABLE entries (
    map INTEGER NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, PRIMARY KEY (map, key)
) WITHOUT ROWID;
{_BLOCKS}
""",
    migrations={1: _FROM_FORMAT_1},
    pragmas=f"PRAGMA journal_size_limit = {8 * 2**20}; PRAGMA secure_delete = OFF;",
    shrinks=True,
    in_use=("{} is in use by another tailrace.", "Stop the other one, or choose another folder."),
)


class Database(SqliteFile):
    """The open `tailrace.db` of a data folder."""

    def __init__(self, folder: str, *, read_only: bool = False) -> None:
        super().__init__(folder, _FORMAT, read_only=read_only)
        if not read_only:
            with self.explained():
                self.sql.executescript(f"BEGIN; {_ADDED_TABLES} COMMIT;")

    def commit(self) -> None:
        self.sql.commit()


SCHEMA = _FORMAT.schema
