"""With what Windows lacks taken away, every module still loads and a job still runs."""

import subprocess
import sys

BARE_SYSTEM = """
import asyncio, os, signal, sys  # The standard library is left as it is.
for name in "fork pread pwrite sched_getaffinity posix_fadvise getuid fdatasync killpg".split():
    vars(os).pop(name, None)
for name in "SIGKILL SIGHUP SIGPIPE SIGALRM SIGCHLD SIGUSR1".split():
    vars(signal).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
"""
IMPORT_ALL = """
import importlib, pkgutil, tailrace
for module in pkgutil.walk_packages(tailrace.__path__, "tailrace."):
    try:
        if module.name != "tailrace.__main__":
            importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        if error.name in sys.modules:  # Any other is an extra that is not installed.
            raise
"""
RUN = "from tailrace.cli.main import main; sys.exit(main(sys.argv[1:]))"


def on_bare_system(code, *arguments, folder):
    command = [sys.executable, "-c", BARE_SYSTEM + code, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_module_loads(tmp_path):
    on_bare_system(IMPORT_ALL, folder=tmp_path)


def test_durable_run_goes_on_where_it_stopped(tmp_path):
    (tmp_path / "q.sql").write_text("""
        CREATE STREAM s (n INT) WITH (kafka_topic='s', value_format='JSON');
        SELECT n FROM s EMIT CHANGES;""")
    arguments = ["run", "q.sql", "--data", "data", "--input", "in.jsonl", "--output", "out.csv"]
    for lines in '{"n":1}\n', '{"n":1}\n{"n":2}\n':
        (tmp_path / "in.jsonl").write_text(lines)
        on_bare_system(RUN, *arguments, folder=tmp_path)
    assert (tmp_path / "out.csv").read_text().split() == ["N", "1", "2"]
