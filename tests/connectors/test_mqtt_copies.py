"""A copy of a data folder has the same MQTT session, and must not take it from the original."""

import shutil
from contextlib import closing

import pytest
from connectors.test_mqtt import numbered, parse, payloads, send, take
from servers.process import wait_until

from tailrace import UsageError
from tailrace.connectors.mqtt.takeovers import Takeovers
from tailrace.mqtt import Consumer, SessionOwner, Subscriber
from tailrace.state.backup import back_up
from tailrace.state.database import Database

STREAM = "CREATE STREAM r (n INT) WITH (kafka_topic='r', value_format='JSON');"
COPY = f"{STREAM} SELECT n FROM r EMIT CHANGES LIMIT 1;"


@pytest.fixture
def original(tmp_path):
    with closing(Database(str(tmp_path / "d"))) as database:
        SessionOwner(database.folder)
    return tmp_path / "d"


@pytest.mark.parametrize("copy", [back_up, shutil.copytree])
def test_a_copy_is_refused_only_while_its_original_runs(original, tmp_path, copy):
    copy(original, tmp_path / "copy")
    owner = SessionOwner(str(tmp_path / "copy"))
    with closing(Database(str(original))):
        SessionOwner(str(original)).check()
        with pytest.raises(UsageError, match=f"is a copy of {original}, which is running"):
            owner.check()
    owner.check()
    assert owner.is_copy
    owner.settle()
    assert not SessionOwner(str(tmp_path / "copy")).is_copy


def test_a_copy_may_take_the_originals_place_and_a_moved_folder_is_no_copy(original, tmp_path):
    back_up(original, tmp_path / "copy")
    original.rename(tmp_path / "old")
    (tmp_path / "copy").rename(original)
    with closing(Database(str(original))):
        SessionOwner(str(original)).check()
    assert not SessionOwner(str(tmp_path / "old")).is_copy


def test_a_served_backup_is_refused_and_a_restored_one_gets_what_waits(
    folder, mosquitto, start_server
):
    folder.write("s.sql", STREAM)
    server = start_server(folder.path / "s.sql", "--input", url := mosquitto.url("t"))
    back_up(server.data, folder.path / "copy")
    assert "which is running" in folder.run(COPY, f"--data copy --input {url}", status=2).stderr
    said = folder.call(f"factory up --data copy --port 0 --mqtt {url}", status=2).stderr
    assert "which is running" in said
    server.stop()
    send(url, [b'{"n":7}'])
    assert folder.run(COPY, f"--data copy --input r={url}").values == [(7,)]


def test_a_copy_that_cannot_see_its_original_gives_way_and_takes_nothing(
    original, tmp_path, mosquitto
):
    back_up(original, tmp_path / "copy")
    url, owner = mosquitto.url("t"), SessionOwner(str(tmp_path / "copy"))
    with Subscriber(parse(url), "shared") as first:
        with Consumer(parse(url), "shared", {}.get, owner) as second:
            send(url, sent := numbered(10))
            with pytest.raises(UsageError, match="has given way"):
                for _ in range(400):
                    second.poll(0.05)
                    second.acknowledge()
        with pytest.raises(UsageError, match="has given way"):
            Consumer(parse(url), "shared", {}.get, owner)
        received = set()
        while received != set(sent):
            received.update(payloads(take(first, 1)))


def test_two_clients_with_one_id_say_so(mosquitto, caplog):
    address = parse(mosquitto.url("t"))
    with Consumer(address, "shared", {}.get) as first, Consumer(address, "shared", {}.get):
        wait_until(lambda: "client id shared" in (first.fault() or ""))
    assert "client id shared" in caplog.text


def test_only_connections_that_are_cut_in_a_row_count_as_takeovers():
    takeovers = Takeovers()
    for second in range(3):
        takeovers.connecting()
        takeovers.connected(second)
        takeovers.lost()
    assert takeovers.count == 3
    takeovers.connecting()
    takeovers.connected(10)
    assert (takeovers.has_held(24), takeovers.count) == (False, 3)
    assert (takeovers.has_held(25), takeovers.count) == (True, 0)
    takeovers.lost()
    takeovers.connecting()
    takeovers.connecting()  # The first try failed, so the broker was away.
    assert takeovers.count == 0


def test_a_new_client_id_is_told_what_it_leaves_behind(folder, mosquitto):
    for client_id, is_told in ("a", False), ("a", False), ("b", True):
        url = mosquitto.url("t", client_id=client_id)
        process = folder.start(
            f"{STREAM} SELECT n FROM r EMIT CHANGES LIMIT 1;", f"--data d --input {url}"
        )
        wait_until(
            lambda it=process: send(mosquitto.url("t"), [b'{"n":1}']) and it.poll() is not None
        )
        assert (b"client id a" in process.stderr.read()) == is_told
