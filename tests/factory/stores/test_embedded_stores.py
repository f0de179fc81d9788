import sqlite3
from contextlib import closing
from random import Random

import pytest
from factory.plant import encoded, reading, steady

from tailrace import StorageError, UsageError
from tailrace.factory.removal import remove_factory
from tailrace.factory.settings import Settings
from tailrace.factory.stores.embedded import open_embedded


def rows(tmp_path, query):
    with closing(sqlite3.connect(f"file:{tmp_path}/data/factory.db?mode=ro", uri=True)) as sql:
        return sql.execute(query).fetchone()[0]


def test_there_is_one_writer_and_a_reader_sees_only_whole_batches(local, tmp_path):
    with pytest.raises(StorageError, match="Another pipeline"):
        open_embedded(tmp_path / "data")
    with closing(open_embedded(tmp_path / "data", read_only=True)) as reader:
        with local.batch():
            local.objects.put({"a": b"1"})
            assert reader.objects.get("a") is None
        assert reader.objects.get("a") == b"1"


def test_reading_a_wrong_folder_creates_nothing(tmp_path):
    with pytest.raises(UsageError, match="no factory data"):
        open_embedded(tmp_path / "typo", read_only=True)
    assert not (tmp_path / "typo").exists()


def test_a_file_that_is_no_database_is_explained(tmp_path):
    (tmp_path / "factory.db").write_text("notes" * 100)
    with pytest.raises(StorageError, match="not a database"):
        open_embedded(tmp_path)


def test_a_batch_that_fails_leaves_nothing(plant, monkeypatch):
    def full(objects):
        raise StorageError("The disk is full.")

    monkeypatch.setattr(plant.stores.objects, "put", full)
    with pytest.raises(StorageError):
        plant.pipeline.ingest(encoded(reading(0)), plant.clock())
    assert (plant.reader.latest("north"), plant.history()) == (None, [])


def test_live_writes_are_packed_and_expired_items_give_back_their_space(plant, tmp_path):
    plant.play(steady(0, 900))
    plant.clock.now_ms += 8 * 86_400_000
    list(plant.stores.tidy())
    assert rows(tmp_path, "SELECT COUNT(*) FROM items WHERE ttl IS NOT NULL") == 0
    assert rows(tmp_path, "SELECT COUNT(*) FROM packs WHERE ttl IS NOT NULL OR loose") == 0
    assert rows(tmp_path, "SELECT SUM(LENGTH(entries)) FROM packs") * 96 < 15e6
    assert len(plant.objects("raw/")) == 345


def test_deferred_batches_are_committed_before_anyone_reads_them(local, tmp_path):
    def stored():
        with closing(open_embedded(tmp_path / "data", read_only=True)) as other:
            return list(other.objects.keys(""))

    for key in "ab":
        with local.deferral.deferred():
            local.objects.put({key: b"1"})
    with local.batch():  # It changes nothing.
        pass
    assert stored() == []
    assert local.objects.get("a") == b"1"
    assert stored() == ["a", "b"]


def test_deferred_batch_that_a_later_failure_has_undone_is_reported(local):
    with local.deferral.deferred():
        local.objects.put({"a": b"1"})
    with pytest.raises(ZeroDivisionError), local.batch():
        raise ZeroDivisionError("a later batch failed")
    with pytest.raises(StorageError, match="a later batch failed"):
        local.deferral.commit()
    assert local.objects.get("a") is None


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("way", ["removal", "retention"])
def test_the_file_gives_back_the_space_of_what_is_deleted(tmp_path, way, is_old):
    path, noise = tmp_path / "factory.db", Random(1).randbytes
    key = "raw/{}/factory_state/yyyy={}/mm=01/dd=01/{}.json".format
    with closing(open_embedded(tmp_path)) as stores:
        stores.objects.put({key("gone", 2001, number): noise(2**16) for number in range(100)})
        stores.objects.put({key("kept", 2030, 0): b"kept"})
    if is_old:
        with closing(sqlite3.connect(path)) as sql:
            sql.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    assert path.stat().st_size > 6_000_000
    with closing(open_embedded(tmp_path)) as stores:
        if way == "removal":
            remove_factory(stores, Settings(), "gone")
        else:
            with stores.batch():
                assert [*stores.expire_objects(1_700_000_000_000), *stores.tidy()]
        assert path.stat().st_size < 100_000 or (is_old and way == "retention")
    with closing(open_embedded(tmp_path)) as stores:
        assert path.stat().st_size < 100_000
        assert stores.objects.get(key("kept", 2030, 0)) == b"kept"
