"""dynalite: a second DynamoDB, which keeps its limits and counts its units as AWS does."""

import pytest
from servers.aws import tool
from servers.process import HOST, Server, free_port, program


class Dynalite(Server):
    def __init__(self, folder):
        port = free_port()
        self.url = f"http://{HOST}:{port}"
        command = [program("node"), tool("dynalite", "npm/node_modules/.bin")]
        options = ["--host", HOST, "--port", str(port), "--createTableMs", "0"]
        super().__init__([*command, *options], port, folder / "dynalite.log")


@pytest.fixture(scope="session")
def dynalite(tmp_path_factory):
    with Dynalite(tmp_path_factory.mktemp("dynalite")) as server:
        yield server
