"""MinIO: an S3 that checks signatures, lengths and checksums, as moto does not."""

import pytest
from servers.aws import KEY_ID, SECRET, tool
from servers.process import HOST, Server, free_port


class Minio(Server):
    def __init__(self, folder):
        port = free_port()
        self.url = f"http://{HOST}:{port}"
        variables = [f"MINIO_ROOT_USER={KEY_ID}", f"MINIO_ROOT_PASSWORD={SECRET}"]
        variables += [f"MINIO_{it}=off" for it in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")]
        options = ["--address", f"{HOST}:{port}", "--certs-dir", folder / "certs", folder / "data"]
        command = ["env", *variables, tool("minio", "conda/bin"), "server", *options]
        super().__init__(command, port, folder / "minio.log")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server
