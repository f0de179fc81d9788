"""With no RETENTION, a data folder keeps windows for good, and memory up to a budget."""

import pytest

import tailrace
from tests.time.cases import HOUR, Clock
from tests.time.test_bounds import KINDS, START, size_of, table_of

WINDOWS = [window._replace(final=True, size_ms=HOUR // 2, advance_ms=None) for window in KINDS]
WINDOWS[1] = WINDOWS[1]._replace(advance_ms=HOUR // 2)
each_kind = pytest.mark.parametrize("window", WINDOWS, ids=lambda window: window.kind)


def fill(db, window, count):
    db.execute(table_of(window))
    db.insert("r", [{"dev": "a", "ts": START + hour * HOUR} for hour in range(count)])
    db.insert("r", [{"dev": "a", "ts": START + (count + 2) * HOUR}])


@each_kind
def test_hundred_windows_are_all_kept_in_memory(window):
    with tailrace.connect(clock=Clock()) as db:
        fill(db, window, 100)
        assert len(db.query("SELECT * FROM t;")) == 100


@each_kind
def test_query_that_reaches_past_the_budget_says_so(window, monkeypatch, recwarn):
    monkeypatch.setattr("tailrace.operators.map_series.BUDGET_ROWS", 100)
    with tailrace.connect(clock=Clock()) as db:
        fill(db, window, 300)
        recent = f"WINDOWSTART >= {START + 200 * HOUR - 1} AND WINDOWEND >= {START + 200 * HOUR}"
        assert len(db.query(f"SELECT * FROM t WHERE {recent};")) >= 99
        assert not recwarn
        for _ in range(2):
            with pytest.warns(UserWarning, match="windows of T that are no longer kept"):
                assert 120 <= len(db.query("SELECT * FROM t;")) <= 130


@each_kind
def test_data_folder_keeps_all_windows_and_opens_none(window, tmp_path, monkeypatch):
    monkeypatch.setattr("tailrace.operators.map_series.BUDGET_ROWS", 100)
    sizes = []
    for count in (200, 3000):
        with tailrace.connect(tmp_path / str(count), clock=Clock()) as db:
            fill(db, window, count)
        with tailrace.connect(tmp_path / str(count), clock=Clock()) as db:
            assert len(db.query("SELECT * FROM t;")) == count
            sizes.append(size_of(db.engine.graph))
    assert sizes[1] < sizes[0] + 25_000  # SQLite's connection remembers up to 200 cursors.
