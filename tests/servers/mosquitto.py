"""A real broker. The fixtures are `mosquitto` (plain) and `start_mosquitto(**options)`.

`stop` keeps sessions and their messages for the next `start`; `kill` loses those not yet saved.
"""

import getpass
import subprocess
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from servers.process import HOST, Server, free_port, program


class Mosquitto(Server):
    def __init__(self, folder, *, users=None, tls=False, acl=None, settings=()):
        """`users` maps names to passwords. With `tls`, a client needs its certificate."""
        self.folder, self.users, self.tls = folder, users or {}, tls
        port = free_port()
        lines = [
            f"user {getpass.getuser()}",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 1000000",
            "max_inflight_messages 1000",
            "set_tcp_nodelay true",
            f"listener {port} {HOST}",
            f"allow_anonymous {'false' if users else 'true'}",
            *(self._passwords() if users else []),
            *(self._certificates() if tls else []),
            *([f"acl_file {self._write('acl', acl)}"] if acl else []),
            *settings,
        ]
        configuration = self._write("mosquitto.conf", "\n".join(lines))
        super().__init__([program("mosquitto"), "-c", configuration], port, folder / "log")

    def url(self, topic="", **options):
        """Return an address that the broker accepts. An option of None is left out."""
        logins = (f"{user}:{quote(word, safe='')}@" for user, word in self.users.items())
        if self.tls:
            files = {"ca_file": "ca.crt", "cert_file": "client.crt", "key_file": "client.key"}
            options = {name: self.folder / file for name, file in files.items()} | options
        query = "&".join(f"{name}={quote(str(value))}" for name, value in options.items() if value)
        broker = f"{'mqtts' if self.tls else 'mqtt'}://{next(logins, '')}{HOST}:{self.port}"
        return f"{broker}/{topic}?{query}".removesuffix("?")

    def _write(self, name, text):
        (self.folder / name).write_text(f"{text}\n")
        return self.folder / name

    def _passwords(self):
        path = self._write("passwords", "\n".join(map(":".join, self.users.items())))
        subprocess.run([program("mosquitto_passwd"), "-U", path], check=True)
        return [f"password_file {path}"]

    def _certificates(self):
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        self._certify("ca", "-addext", "keyUsage=keyCertSign")
        self._certify("server", *signed, "-addext", f"subjectAltName=IP:{HOST}")
        self._certify("client", *signed)
        return [
            f"cafile {self.folder}/ca.crt",
            f"certfile {self.folder}/server.crt",
            f"keyfile {self.folder}/server.key",
            "require_certificate true",
        ]

    def _certify(self, name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        command = [program("openssl"), "req", "-x509", "-subj", f"/CN={name}", *key, *files]
        subprocess.run([*command, *options], cwd=self.folder, check=True, capture_output=True)


@pytest.fixture
def start_mosquitto(tmp_path_factory):
    with ExitStack() as brokers:
        yield lambda **options: brokers.enter_context(
            Mosquitto(tmp_path_factory.mktemp("mosquitto"), **options)
        )


@pytest.fixture
def mosquitto(start_mosquitto):
    return start_mosquitto()
