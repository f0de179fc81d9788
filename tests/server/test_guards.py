"""Who is let in, and how the server starts."""

import ssl
import subprocess
import sys
from base64 import b64encode
from urllib.request import urlopen

import pytest
from servers.process import program

from tailrace.model.errors import UsageError
from tailrace.server.credentials import Credentials, read_credentials
from tailrace.server.settings import Settings


def basic(login):
    return f"Basic {b64encode(login.encode()).decode()}"


def refusal(folder, *options):
    command = [sys.executable, "-m", "tailrace", "serve", *map(str, options)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=20)
    return done.returncode, done.stderr


def test_only_the_servers_own_host_and_origin_are_served(start_server):
    server = start_server("--allow-host", "plant.test")
    own = f"127.0.0.1:{server.port}"
    for headers, status in [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "Plant.test", "Origin": "https://plant.test"}, 200),
        ({"Origin": f"http://{own}"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        assert server.call("/ksql", {"ksql": "SHOW STREAMS;"}, **headers)[0] == status, headers
        assert server.call("/sql?q=SELECT+1", **headers)[0] == status, headers


def test_credentials_guard_every_path(start_server, tmp_path):
    (tmp_path / "users").write_text("# operators\nops:pa:ss\n\nfile-token\n")
    server = start_server("--credentials", tmp_path / "users", environment={"TAILRACE_TOKEN": "t0"})
    for good in (basic("ops:pa:ss"), "Bearer file-token", "bearer t0", basic("anyone:t0")):
        assert server.call("/info", Authorization=good)[0] == 200
    for bad in ("", basic("ops:pa"), basic("ops:"), "Bearer ", "Bearer ops:pa:ss", "Basic é", "t0"):
        assert server.call("/info", Authorization=bad)[1]["error_code"] == 40100
    for path in ("/metrics", "/healthcheck", "/sql?q=SELECT+1", "/nowhere"):
        with server.open(path) as reply:
            assert reply.status == 401 and reply.headers["WWW-Authenticate"].startswith("Basic")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "plant.test"])
def test_any_other_address_needs_credentials(host):
    with pytest.raises(UsageError, match="--credentials"):
        Settings(host=host)
    assert Settings(host=host, credentials=Credentials(tokens=["t"])).host == host


@pytest.mark.parametrize("text", ["", "# none\n", "ops:\n"])
def test_file_with_no_usable_credentials_is_refused(tmp_path, text):
    (tmp_path / "users").write_text(text)
    with pytest.raises(UsageError):
        read_credentials(str(tmp_path / "users"), {})


def test_tls(start_server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    server = start_server("--tls-cert", cert, "--tls-key", key)
    with urlopen(f"{server.url}/info", context=ssl.create_default_context(cafile=cert)) as reply:
        assert (server.url[:6], reply.status) == ("https:", 200)
    status, message = refusal(tmp_path, "--port", 0, "--tls-cert", key, "--tls-key", key)
    assert status == 2 and "PEM" in message


def test_busy_port_and_busy_folder_are_refused(server, tmp_path):
    status, message = refusal(tmp_path, "--port", server.port)
    assert status == 1 and "--port" in message
    assert (tmp_path / "tailrace-data").is_dir()
    status, message = refusal(tmp_path, "--port", 0, "--data", server.data)
    assert status == 1 and "in use" in message
