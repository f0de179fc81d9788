"""`tailrace.db`, which holds an engine's logs, catalog and state."""

from tailrace.state.sqlite_file import FileFormat, SqliteFile

# Format 1 had no positions. Its block with id N has those from N times this, one for each record.
FORMAT_1_POSITIONS_PER_BLOCK = 2**13

_BLOCKS = """
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, log INTEGER NOT NULL, run INTEGER NOT NULL,
    first INTEGER NOT NULL, last INTEGER NOT NULL, appended_ms INTEGER NOT NULL,
    clock_ms INTEGER NOT NULL, newest_ms INTEGER NOT NULL, count INTEGER NOT NULL,
    header BLOB NOT NULL, records BLOB NOT NULL);
"""
_BLOCK_INDEXES = """
CREATE INDEX blocks_by_log ON blocks (log, id);
CREATE INDEX blocks_by_position ON blocks (log, run, last);
"""
_FROM_FORMAT_1 = f"""
ALTER TABLE blocks RENAME TO old_blocks;
{_BLOCKS}
INSERT INTO sqlite_sequence SELECT 'blocks', seq FROM sqlite_sequence WHERE name = 'old_blocks';
INSERT INTO blocks
    SELECT id, log, 0, id * {FORMAT_1_POSITIONS_PER_BLOCK},
        id * {FORMAT_1_POSITIONS_PER_BLOCK} + count,
        appended_ms, clock_ms, newest_ms, count, header, records
    FROM old_blocks;
DROP TABLE old_blocks;
{_BLOCK_INDEXES}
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
{_BLOCK_INDEXES}
""",
    migrations={1: _FROM_FORMAT_1},
    pragmas=f"PRAGMA journal_size_limit = {64 * 2**20};",
    in_use=("{} is in use by another tailrace.", "Stop the other one, or choose another folder."),
)


class Database(SqliteFile):
    """The open `tailrace.db` of a data folder."""

    def __init__(self, folder: str, *, read_only: bool = False) -> None:
        super().__init__(folder, _FORMAT, read_only=read_only)

    def commit(self) -> None:
        self.sql.commit()

    def size(self) -> int:
        """Return how many bytes the file has, with what is still in its write-ahead log."""
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.sql.execute(query).fetchone()[0])


SCHEMA = _FORMAT.schema
