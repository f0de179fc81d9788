"""A Schema Registry on loopback, with the part of its REST API that clients use.

Subjects have BACKWARD compatibility, which is checked for Avro by Apache's own library.
"""

import json
import subprocess
import sys
import tempfile
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest


class Refusal(Exception):
    """An error code, whose first three digits are the status, and a message."""


class Registry:
    def __init__(self):
        self.schemas = []  # An id is a position, from 1.
        self.subjects = {}
        self.requests = []
        self.login = None
        self.failures = 0  # This many requests get a 503.
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.registry = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def add(self, subject, schema, language="AVRO", references=()):
        text = schema if isinstance(schema, str) else json.dumps(schema)
        entry = entry_of({"schema": text, "schemaType": language, "references": references})
        ids = self.subjects.get(subject, [])
        if ids and language == "AVRO" and not can_read(entry, self.schemas[ids[-1] - 1]):
            raise Refusal(409, "Schema being registered is incompatible with an earlier schema")
        if entry not in self.schemas:
            self.schemas.append(entry)
        if (id_ := self.schemas.index(entry) + 1) not in ids:
            self.subjects[subject] = [*ids, id_]
        return id_

    def version(self, subject, version="latest"):
        if subject not in self.subjects:
            raise Refusal(40401, f"Subject '{subject}' not found.")
        ids = self.subjects[subject]
        number = len(ids) if version == "latest" else int(version)
        if not 1 <= number <= len(ids):
            raise Refusal(40402, f"Version {version} not found.")
        id_ = ids[number - 1]
        return {"subject": subject, "version": number, "id": id_, **self.schemas[id_ - 1]}

    def answer(self, method, path, query, body):
        match method, *path:
            case "GET", "schemas", "ids", id_:
                if not 1 <= int(id_) <= len(self.schemas):
                    raise Refusal(40403, f"Schema {id_} not found")
                return formatted(self.schemas[int(id_) - 1], query)
            case "GET", "subjects", subject, "versions", version:
                return formatted(self.version(subject, version), query)
            case "GET", "subjects", subject, "versions":
                return list(range(1, self.version(subject)["version"] + 1))
            case "POST", "subjects", subject, "versions":
                language, references = body.get("schemaType", "AVRO"), body.get("references")
                return {"id": self.add(subject, body["schema"], language, references)}
            case "DELETE", "subjects", subject:
                count = self.version(subject)["version"]
                del self.subjects[subject]
                return list(range(1, count + 1))
            case "POST", "subjects", subject:
                for number in range(self.version(subject)["version"]):
                    if (found := self.version(subject, number + 1))["schema"] == body["schema"]:
                        return found
                raise Refusal(40403, "Schema not found")
        raise Refusal(404, "HTTP 404 Not Found")


def entry_of(given):
    """An answer leaves out the type of an Avro schema, and an empty list of references."""
    return {name: value for name, value in given.items() if value and value != "AVRO"}


def can_read(new, old):
    from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
    from avro.schema import parse

    if "references" in new | old:
        return True
    checker = ReaderWriterCompatibilityChecker()
    verdict = checker.get_compatibility(parse(new["schema"]), parse(old["schema"]))
    return verdict.compatibility is SchemaCompatibilityType.compatible


def formatted(entry, query):
    if "format=serialized" not in query or "message" not in entry["schema"].split():
        return entry
    file = descriptors(entry["schema"]).file[-1]
    return {**entry, "schema": b64encode(file.SerializeToString()).decode()}


def descriptors(text):
    """Compile .proto text. Confluent's own types come from its client, and Google's from theirs."""
    from confluent_kafka.schema_registry.confluent import meta_pb2
    from confluent_kafka.schema_registry.confluent.type import decimal_pb2
    from google.protobuf.descriptor_pb2 import FileDescriptorSet
    from google.type import date_pb2, timeofday_pb2

    known = FileDescriptorSet()
    for module in (meta_pb2, decimal_pb2, date_pb2, timeofday_pb2):
        module.DESCRIPTOR.CopyToProto(known.file.add())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "default").write_text(text)
        Path(folder, "in").write_bytes(known.SerializeToString())
        options = ["-I.", "--descriptor_set_in=in", "-oout", "--include_imports", "default"]
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *options], cwd=folder, check=True
        )
        return FileDescriptorSet.FromString(Path(folder, "out").read_bytes())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.server.registry, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        registry.requests.append(f"{self.command} {url.path}")
        try:
            self.admit(registry)
            path = map(unquote, url.path.strip("/").split("/"))
            status, answer = 200, registry.answer(self.command, path, url.query, body)
        except Refusal as refusal:
            code, message = refusal.args
            status, answer = int(str(code)[:3]), {"error_code": code, "message": message}
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def do_DELETE(self):
        self.do_GET()

    def admit(self, registry):
        expected = registry.login and f"Basic {b64encode(registry.login.encode()).decode()}"
        if expected and self.headers.get("Authorization") != expected:
            raise Refusal(401, "Unauthorized")
        if registry.failures:
            registry.failures -= 1
            raise Refusal(503, "Service Unavailable")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry():
    for library in ("fastavro", "avro", "grpc_tools", "google.type"):
        pytest.importorskip(library)
    running = Registry()
    yield running
    running.stop()
