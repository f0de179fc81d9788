"""moto: most of AWS, on loopback."""

import sys
from pathlib import Path
from threading import Lock

import pytest
from servers.aws import aws_variables
from servers.process import HOST, Server, free_port


class Moto(Server):
    def __init__(self, folder):
        port = free_port()
        self.url = f"http://{HOST}:{port}"
        variables = [f"{name}={it}" for name, it in aws_variables(self.url).items()]
        variables.append(f"PYTHONPATH={Path(__file__).parents[1]}")
        command = ["env", *variables, sys.executable, "-m", "servers.moto", str(port)]
        super().__init__(command, port, folder / "moto.log")


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    pytest.importorskip("boto3")
    pytest.importorskip("moto")
    with Moto(tmp_path_factory.mktemp("moto")) as server:
        yield server


def _serve(port):
    from moto.awslambda.models import LambdaFunction
    from moto.iot.responses import IoTResponse
    from moto.server import DomainDispatcherApplication, create_backend_app
    from moto.sqs.models import Queue
    from werkzeug.serving import run_simple

    # The tests run the functions themselves. moto would use Docker.
    LambdaFunction.invoke = lambda *_, **__: ""
    Queue.lambda_event_source_mappings = property(lambda _: {}, lambda *_: None)
    # Terraform reads the tags of IoT rules and policies, and moto has no such call.
    IoTResponse.list_tags_for_resource = lambda _: '{"tags": []}'
    application, turn = DomainDispatcherApplication(create_backend_app), Lock()

    def one_at_a_time(environ, start_response):  # Or a conditional write would not be atomic.
        with turn:
            return application(environ, start_response)

    run_simple(HOST, port, one_at_a_time, threaded=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
