"""A server that a test starts on loopback, and can stop, kill and start again on the same port."""

import os
import shutil
import socket
import subprocess
import time

import pytest

HOST = "127.0.0.1"


def program(name):
    """Return a program's path, or skip the test."""
    path = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
    return path or pytest.skip(f"{name} is not installed")


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def wait_until(is_true, seconds=20):
    """Return the first true result, for what another process or thread does in its own time."""
    deadline = time.monotonic() + seconds
    while not (result := is_true()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.01)
    return result


class Server:
    start_seconds = 20

    def __init__(self, command, port, log_path):
        self.command, self.port, self.log_path = command, port, log_path
        self.process = None

    def start(self):
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        try:
            wait_until(self._is_listening, self.start_seconds)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def log(self):
        return self.log_path.read_text()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def _is_listening(self):
        assert self.process.poll() is None, self.log()
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0
