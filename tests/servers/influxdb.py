"""A real InfluxDB 1.x. The fixture `influxdb` is shared, so each test makes its own database."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
from servers.process import HOST, Server, free_port, program


class InfluxDb(Server):
    def __init__(self, folder):
        port = free_port()
        self.url = f"http://{HOST}:{port}"
        (folder / "influxdb.conf").write_text(f"""
            reporting-enabled = false
            bind-address = "{HOST}:{free_port()}"
            [meta]
            dir = "{folder}/meta"
            [data]
            dir = "{folder}/data"
            wal-dir = "{folder}/wal"
            [monitor]
            store-enabled = false
            [http]
            bind-address = "{HOST}:{port}"
        """)
        command = [program("influxd"), "-config", folder / "influxdb.conf"]
        super().__init__(command, port, folder / "log")

    def create(self, database):
        self._post("query", q=f'CREATE DATABASE "{database}"')

    def write(self, database, *lines):
        """Store points in line protocol, with times in epoch milliseconds."""
        self._post("write", "\n".join(lines), db=database, precision="ms")

    def _post(self, path, body="", **query):
        with closing(HTTPConnection(HOST, self.port, timeout=20)) as connection:
            connection.request("POST", f"/{path}?{urlencode(query)}", body.encode())
            response = connection.getresponse()
            assert response.status < 300, response.read()


@pytest.fixture(scope="session")
def influxdb(tmp_path_factory):
    with InfluxDb(tmp_path_factory.mktemp("influxdb")) as server:
        yield server
