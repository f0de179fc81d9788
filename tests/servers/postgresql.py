"""Debian's PostgreSQL, with a password. It will not run as root, so root runs it as nobody."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from servers.process import HOST, Server, free_port, wait_until

PASSWORD = "pw-7f3a91"


class Postgres(Server):
    def __init__(self, folder, is_durable):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        programs = found[-1].parent if found else pytest.skip("PostgreSQL is not installed")
        (folder / "password").write_text(PASSWORD)
        user = []
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        data, port = ["-D", folder / "data"], free_port()
        options = ["-U", "tester", "-A", "scram-sha-256", f"--pwfile={folder / 'password'}"]
        options += ["--no-sync", "--encoding=UTF8", "--locale=C"]
        initdb = [*user, programs / "initdb", *data, *options]
        subprocess.run(initdb, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        settings = ["-h", HOST, "-p", str(port), "-k", "", "-c", "timezone=Asia/Tokyo"]
        command = [*user, programs / "postgres", *data, *settings, *["-F"] * (not is_durable)]
        super().__init__(command, port, folder / "postgres.log")
        self.url = f"postgresql://tester:{PASSWORD}@{HOST}:{port}/postgres"
        self._ready = [programs / "pg_isready", "-q", "-h", HOST, "-p", str(port)]

    def start(self):
        super().start()
        wait_until(lambda: subprocess.run(self._ready).returncode == 0)
        return self

    def kill(self):
        """End its processes with no checkpoint, so that the next start recovers from its log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def execute(self, sql, parameters=None):
        with pytest.importorskip("psycopg").connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql, parameters)
            return cursor.fetchall() if cursor.description else []


@contextmanager
def running_postgres(*, is_durable=False):
    """Its folder is not pytest's, which only its owner may enter."""
    with TemporaryDirectory() as folder, Postgres(Path(folder), is_durable) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    with running_postgres() as server:
        yield server
