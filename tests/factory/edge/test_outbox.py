import errno
import json
import os
import random
import stat
from pathlib import Path

import pytest

from tailrace import DataError
from tailrace.factory.edge.backlog import oldest_first
from tailrace.factory.edge.outbox import Outbox, OutboxFullError


def test_message_is_compact_json_named_by_its_id(outbox, message):
    assert outbox.write(message())
    path = outbox.root / f"{message()['message_id']}.json"
    assert path.read_text() == json.dumps(message(), separators=(",", ":"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_file_is_synced_before_it_has_its_name_and_the_folder_after(outbox, message, monkeypatch):
    steps = []

    def fsync(descriptor):
        steps.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), len(list(outbox.waiting()))))

    monkeypatch.setattr(os, "fsync", fsync)
    outbox.write(message())
    assert steps == [(False, 0), (True, 1)]


def test_failed_write_leaves_nothing(outbox, message, monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        outbox.write(message())
    assert [path for path in outbox.root.rglob("*") if path.is_file()] == []


def test_waiting_message_is_left_alone(outbox, message):
    outbox.write(message())
    assert not outbox.write(message(payload={}))
    assert outbox.get(message()["message_id"]) == message()


def test_names_are_encoded_where_colons_are_forbidden(outbox, message, monkeypatch):
    def replace(draft, target):
        if ":" in target.name:
            raise OSError(errno.EINVAL, "Invalid argument")
        os.replace(draft, target)

    monkeypatch.setattr(Path, "replace", replace)
    outbox.write(message())
    assert list(outbox.waiting()) == [message()["message_id"].replace(":", "%3A") + ".json"]
    assert not Outbox(outbox.root).write(message())


def test_only_json_files_in_the_root_wait_oldest_first(outbox):
    (outbox.root / "folder.json").mkdir()
    times = {"c.json": 1, "b.json": 2, "a.json": 2, ".state.json": 0, "a.txt": 0, "tmp/d.json": 0}
    for name, seconds in times.items():
        (outbox.root / name).touch()
        os.utime(outbox.root / name, (seconds, seconds))
    assert list(outbox.waiting()) == ["c.json", "a.json", "b.json"]
    assert list(outbox.waiting(except_for={"c.json"})) == ["a.json", "b.json"]


def test_long_backlog_is_sorted_as_a_whole():
    chance = random.Random(1)
    files = [(chance.randrange(-9, 999), f"\udcff{number}") for number in range(25_001)]
    assert list(oldest_first(iter(files))) == [name for _, name in sorted(files)]


def test_quarantine_replaces_nothing(outbox):
    for text in "123":
        (outbox.root / "a.json").write_text(text)
        outbox.quarantine("a.json")
    assert sorted(path.read_text() for path in outbox.root.glob("quarantine/*")) == ["1", "2", "3"]


def test_full_outbox_refuses_and_keeps_what_it_has(tmp_path, message):
    outbox = Outbox(tmp_path, max_bytes=3 * 4096)
    (tmp_path / "quarantine" / "bad.json").write_text("{")
    outbox.write(message(1))
    outbox.write(message(2))
    with pytest.raises(OutboxFullError, match="12,288 bytes"):
        outbox.write(message(3))
    first, _ = list(outbox.waiting())
    outbox.remove(first)
    assert outbox.write(message(3))


def test_id_cannot_lead_out_of_the_outbox(outbox, message):
    with pytest.raises(DataError, match="message_id"):
        outbox.write(message(message_id="../outside"))


@pytest.mark.parametrize("files", [0, 1, 128, 300])
def test_reading_ahead_keeps_every_name_in_order_even_if_its_file_has_gone(outbox, files):
    names = [f"{number}.json" for number in range(files)]
    for name in names[::2]:
        (outbox.root / name).write_text("{}")
    assert list(outbox.reading_ahead(iter(names))) == names
