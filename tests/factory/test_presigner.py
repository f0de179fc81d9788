import json
from hashlib import sha256

import pytest

from tailrace.factory.presigner import presign
from tailrace.factory.settings import Settings
from tailrace.factory.stores.uploads import UploadRefused

IMAGE = b"\xff\xd8 a picture"
REQUEST = {
    "factory_id": "factory-a",
    "node_id": "pi",
    "filename": "260608094235_event_FALLEN.jpg",
    "content_type": "image/jpeg",
    "size_bytes": len(IMAGE),
    "sha256": sha256(IMAGE).hexdigest().upper(),
    "source_timestamp": "2026-06-08T08:42:35+09:00",
    "event_type": "FALLEN",
}


def ask(stores, request=REQUEST, headers=(), method="POST", **settings):
    body = json.dumps(request).encode()
    return presign(method, dict(headers), body, stores.objects, Settings(**settings))


def test_the_key_is_under_the_source_hour_in_utc(stores):
    status, answer = ask(stores)
    assert (status, answer["method"], answer["expires_in"]) == (200, "PUT", 300)
    folder = "image_snapshot/factory_id=factory-a/yyyy=2026/mm=06/dd=07/hh=23"
    assert answer["s3_key"] == f"{folder}/{REQUEST['filename']}"
    assert answer["required_headers"]["Content-Type"] == "image/jpeg"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((key, None) for key in REQUEST),
        *(("filename", it) for it in ("a/b.jpg", "a\\b.jpg", "..", "")),
        *(("size_bytes", it) for it in (0, 5_242_881, True)),
        ("factory_id", "factory-b"),
        ("content_type", "text/html"),
        ("sha256", "ab"),
        ("source_timestamp", "2026-06-08T08:42:35"),
    ],
)
def test_a_wrong_field_is_named(local, key, value):
    status, answer = ask(local, REQUEST | {key: value})
    assert status == 400
    assert key in answer["error"]


@pytest.mark.parametrize(
    ("method", "header", "status"),
    [("POST", "Bearer t", 200), ("POST", "Bearer é", 401), ("POST", "", 401), ("OPTIONS", "", 204)],
)
def test_a_token_that_is_set_is_required(local, method, header, status):
    headers = {"Authorization": header} if header else {}
    assert ask(local, REQUEST, headers, method, presign_shared_token="t")[0] == status


def test_an_embedded_url_takes_only_its_own_image_until_it_expires(local, clock):
    _, answer = ask(local)
    ticket, accept = answer["upload_url"].rpartition("/")[2], local.objects.uploads.accept
    for wrong in (
        (ticket[1:], "image/jpeg", IMAGE),
        (ticket, "image/png", IMAGE),
        (ticket, "image/jpeg", IMAGE[::-1]),
    ):
        with pytest.raises(UploadRefused):
            accept(*wrong)
    assert local.objects.get(answer["s3_key"]) is None
    accept(ticket, "image/jpeg", IMAGE)
    assert local.objects.get(answer["s3_key"]) == IMAGE
    clock.now_ms += 300_001
    with pytest.raises(UploadRefused, match="expired"):
        accept(ticket, "image/jpeg", IMAGE)
