import json
import os
from hashlib import sha256
from threading import Event

import pytest
from servers.process import wait_until

from tailrace.factory.edge.uploader import Uploader

FALL, FIRE = "260608094235_event_fallen.jpg", "260608094235_event_FIRE.JPEG"
STATE = ".snapshot-uploader-state.json"
REQUIRED = {"factory_id", "node_id", "filename", "content_type", "size_bytes", "sha256"}


class Cloud:
    """A presigner and the store that it signs for."""

    def __init__(self, serve):
        self.url, self.wishes, self.objects, self.statuses = serve(self.answer), [], {}, {}

    def answer(self, request):
        if request.command == "PUT":
            name = request.path.removeprefix("/put/").removesuffix("?signature=a%2Fb")
            assert request.headers["x-signed"] == sha256(request.body).hexdigest()
            if name not in self.statuses:
                self.objects[name] = (request.headers["Content-Type"], request.body)
            return self.statuses.get(name, 200), {}
        self.wishes.append(wish := json.loads(request.body))
        if request.headers["Authorization"] != "Bearer token":
            return 401, {"error": "unauthorized"}
        assert wish.keys() == REQUIRED | {"source_timestamp", "event_type"}
        return 200, {
            "method": "PUT",
            "upload_url": f"{self.url}/put/{wish['filename']}?signature=a%2Fb",
            "expires_in": 300,
            "s3_bucket": "bucket",
            "s3_key": f"key/{wish['filename']}",
            "required_headers": {"Content-Type": wish["content_type"], "x-signed": wish["sha256"]},
        }


@pytest.fixture
def cloud(serve):
    return Cloud(serve)


@pytest.fixture
def camera(tmp_path):
    def take(name, data=b"image", seconds=1_780_913_100):
        path = tmp_path / "snapshots" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (seconds, seconds))
        return path

    return take


@pytest.fixture
def values(cloud, tmp_path):
    presigner = {
        "PRESIGN_ENDPOINT": f"{cloud.url}/image-snapshot/presign",
        "PRESIGN_TOKEN": "token",
    }
    return presigner | {"SNAPSHOT_DIR": tmp_path / "snapshots", "NODE_ID": "worker2"}


@pytest.fixture
def scan(outbox, settings, values):
    """Scan as a new process would, then take the messages as the publisher would."""

    def run(publish=True, **more):
        Uploader(outbox, settings(**values | more), Event()).scan()
        names = list(outbox.waiting())
        messages = [json.loads(outbox.read(name)) for name in names]
        for name in names if publish else []:
            outbox.remove(name)
        return messages

    return run


def times(messages):
    return {it["payload"]["event_type"]: it["source_timestamp"][11:] for it in messages}


def test_image_is_uploaded_and_announced_once(camera, cloud, scan):
    path = camera(FALL)
    [message] = scan()
    assert cloud.objects == {FALL: ("image/jpeg", b"image")}
    assert message["message_id"] == "factory-a:image_snapshot:worker2:2026-06-08T09:42:35Z"
    assert message["payload"] == {
        "event_type": "FALLEN",
        "content_type": "image/jpeg",
        "size_bytes": 5,
        "sha256": sha256(b"image").hexdigest(),
        "s3_bucket": "bucket",
        "s3_key": f"key/{FALL}",
        "local_path": str(path),
        "upload_status": "uploaded",
    }
    assert (scan(), len(cloud.wishes)) == ([], 1)


def test_only_images_within_the_limit_go_oldest_first(camera, cloud, scan, caplog):
    for name in ("notes.txt", "folder.jpg/inner.jpg", "261399000000_x.jpg"):
        camera(name)
    camera("z.PNG", seconds=1_780_913_099)
    camera("large.jpg", b"x" * 6)
    camera("empty.jpg", b"")
    scan(MAX_FILE_BYTES=5)
    assert [
        (it["content_type"], it["source_timestamp"], it["event_type"]) for it in cloud.wishes
    ] == [
        ("image/png", "2026-06-08T10:04:59Z", "UNKNOWN"),
        ("image/jpeg", "2026-06-08T10:05:00Z", "UNKNOWN"),
    ]
    assert "large.jpg" in caplog.text


def test_two_images_in_one_second_are_two_messages(camera, scan):
    camera(FIRE, seconds=2)
    camera(FALL, seconds=1)
    assert times(scan()) == {"FALLEN": "09:42:35Z", "FIRE": "09:42:35.001Z"}


def test_id_is_not_reused_after_a_restart_or_for_a_changed_image(camera, scan):
    seen = []
    for name, data in [(FALL, b"a"), (FIRE, b"b"), (FALL, b"cc"), (FALL, b"ddd")]:
        camera(name, data)
        seen += times(scan()).values()
    assert seen == ["09:42:35Z", "09:42:35.001Z", "09:42:35.002Z", "09:42:35.003Z"]


@pytest.mark.parametrize("status", [307, 403, 500])
def test_failed_upload_has_no_message_and_is_retried(camera, cloud, scan, caplog, status):
    camera(FALL, seconds=1)
    camera(FIRE, seconds=2)
    cloud.statuses[FALL] = status
    assert list(times(scan())) == ["FIRE"]
    assert f"gave {status}" in caplog.text and "signature" not in caplog.text
    cloud.statuses.clear()
    assert times(scan()) == {"FALLEN": "09:42:35.001Z"}


def test_corrupt_state_is_set_aside_and_restored_from_the_outbox(camera, cloud, scan, outbox):
    camera(FALL, b"a")
    camera(FIRE, b"b")
    waiting = scan(publish=False)
    (outbox.root / STATE).write_text("{")
    assert scan() == waiting
    assert (scan(), len(cloud.wishes)) == ([], 2)
    assert (outbox.root / f"{STATE}.bad").read_text() == "{"


def test_existing_state_file_is_honoured_and_deleted_images_leave_it(camera, scan, outbox):
    path = camera(FALL)
    entry = {"size_bytes": 5, "mtime_ns": path.stat().st_mtime_ns, "sha256": "a", "s3_key": "b"}
    (outbox.root / STATE).write_text(json.dumps({str(path): entry, "/gone.jpg": entry}))
    other = camera(FIRE)
    assert times(scan()) == {"FIRE": "09:42:35.001Z"}
    assert json.loads((outbox.root / STATE).read_text()).keys() == {str(path), str(other)}


def test_presigner_cannot_name_a_local_file(camera, serve, scan, caplog):
    grant = {"upload_url": camera(FALL).as_uri(), "s3_bucket": "b", "s3_key": "k"}
    assert scan(PRESIGN_ENDPOINT=serve(lambda _: (200, grant))) == []
    assert "not an HTTP URL" in caplog.text


def test_wrong_token_ends_the_scan_and_fails_the_command(camera, cloud, edge, values):
    camera(FALL)
    camera(FIRE)
    process = edge("upload", "--once", **values | {"PRESIGN_TOKEN": "hunter2"})
    _, errors = process.communicate()
    assert (process.returncode, len(cloud.wishes)) == (1, 1)
    assert "unauthorized" in errors and "hunter2" not in errors


def test_command_waits_for_its_folder_and_ends_on_sigterm(camera, edge, values, outbox):
    process = edge("upload", SCAN_INTERVAL_SECONDS=0.05, **values)
    assert "ended early" in process.stderr.readline()
    camera(FALL)
    wait_until(lambda: list(outbox.waiting()))
    process.terminate()
    assert process.wait(20) == 0
    assert (outbox.root / STATE).exists()
