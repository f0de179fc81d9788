import pytest
from formats.change_events import ROWS, TABLE
from formats.unpacked import run_file


@pytest.fixture
def read(tmp_path, capfd):
    """Runs a script over a file of change events, and returns its rows."""

    def read(events, sql=TABLE + ROWS, *options):
        text = "".join(f"{each}\n" for each in events)
        rows, read.said = run_file(tmp_path, capfd, "parts.jsonl", text, sql, *options)
        return rows

    return read
