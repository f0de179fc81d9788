"""The HTTP client, against servers on loopback that answer with given bytes."""

import logging
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from servers.process import HOST, free_port

from tailrace.connectors import http_client
from tailrace.connectors.http_client import HttpFailure, send

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
STREAM = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n"


@pytest.fixture
def answering():
    """Start a server for one request. Give its address, and a future of what it was sent."""

    def serve(listener, answer, hangs_up):
        with listener.accept()[0] as connection, connection.makefile("rb") as lines:
            connection.settimeout(20)
            head = b"".join(iter(lines.readline, b"\r\n"))
            connection.sendall(answer)
            if not hangs_up:
                assert lines.read() == b""  # The client has closed the connection.
            return head.decode()

    def start(answer, *, hangs_up=False):
        listener = stack.enter_context(socket.create_server((HOST, 0)))
        listener.settimeout(20)
        request = threads.submit(serve, listener, answer, hangs_up)
        return f"{HOST}:{listener.getsockname()[1]}", request

    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        yield start


def get(url, headers=None, timeout_seconds=20, **options):
    return send("GET", url, None, headers, timeout_seconds=timeout_seconds, **options)


def test_login_in_a_url_is_sent_as_basic_and_the_connection_is_closed(answering):
    address, request = answering(OK)
    reply = get(f"http://ann:p%40ss@{address}/a%2Fb?x=1")
    assert (reply.status, reply.read()) == (200, b"ok")
    assert request.result().startswith("GET /a%2Fb?x=1 ")
    assert "Authorization: Basic YW5uOnBAc3M=" in request.result()


@pytest.mark.parametrize("head", [b"204 No Content", b"200 OK\r\nContent-Length: 0"])
def test_reply_may_have_no_body(answering, head):
    address, _ = answering(b"HTTP/1.1 %b\r\n\r\n" % head)
    assert get(f"http://{address}/").read() == b""


def test_endless_body_is_read_only_to_the_limit(answering):
    assert get(f"http://{answering(STREAM)[0]}/").read(2) == b"on"


def test_redirect_is_not_followed(answering):
    moved = f"HTTP/1.1 302 Found\r\nLocation: http://{HOST}:{free_port()}/\r\n\r\n"
    with get(f"http://{answering(moved.encode())[0]}/") as reply:
        assert reply.status == 302


def test_chunks_come_as_they_are_sent_and_abort_wakes_the_reader(answering):
    address, request = answering(STREAM)
    chunks = (reply := get(f"http://{address}/", waits_for_reply=True)).chunks()
    assert next(chunks) == b"one"
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(next, chunks)
        reply.abort()
        assert isinstance(reading.exception(20), HttpFailure)
    assert request.result()


@pytest.mark.parametrize(
    ("answer", "hangs_up", "cause"),
    [
        (b"", False, "timed out"),
        (b"", True, "without response"),
        (b"SSH-2.0\r\n", True, "no whole answer"),
        (OK[:-1], True, "no whole answer"),
        (STREAM, True, "no whole answer"),
    ],
)
@pytest.mark.parametrize("most_bytes", [None, 1000])
def test_failure_names_its_cause_and_no_secret(answering, answer, hangs_up, cause, most_bytes):
    url = f"http://ann:secret@{answering(answer, hangs_up=hangs_up)[0]}/secret?secret"
    with pytest.raises(HttpFailure, match=cause) as failure:
        get(url, timeout_seconds=20 if hangs_up else 0.05).read(most_bytes)
    assert "secret" not in str(failure.value)


def test_refused_connection_and_bad_header_name_no_secret():
    url = f"http://{HOST}:{free_port()}/secret"
    with pytest.raises(HttpFailure, match=r"^Connection refused$"):
        get(url)
    with pytest.raises(HttpFailure, match=r"^the request has a character that HTTP does not"):
        get(url, {"Authorization": "secret\nsecret"})


def test_url_is_not_logged(answering, caplog):
    caplog.set_level(logging.DEBUG)
    address, _ = answering(b"HTTP/1.1 200 OK\r\nno header\r\n\r\n", hangs_up=True)
    get(f"http://{address}/secret").read()
    assert "secret" not in caplog.text


@pytest.mark.parametrize("case", ["used", "not asked for", "no_proxy", "loopback"])
def test_proxy_is_used_only_where_it_is_asked_for(answering, monkeypatch, case):
    (reached, request), closed = answering(OK), f"{HOST}:{free_port()}"
    proxy, server = (reached, closed) if case == "used" else (closed, reached)
    if case != "loopback":
        monkeypatch.setattr(http_client, "LOOPBACK", ())
    monkeypatch.setenv("http_proxy", f"ann:p%40ss@{proxy}")
    monkeypatch.setenv("no_proxy", HOST if case == "no_proxy" else "other.invalid")
    assert get(f"http://{server}/a", uses_proxy=case != "not asked for").read() == b"ok"
    target = f"http://{server}/a" if case == "used" else "/a"
    assert request.result().startswith(f"GET {target} ")
    assert ("Proxy-Authorization: Basic YW5uOnBAc3M=" in request.result()) == (case == "used")


def test_urllib3_is_not_imported_before_a_request():
    code = "import sys, tailrace.factory.web; assert not {'urllib3', 'ssl'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
