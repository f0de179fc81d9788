"""The package alone, in a clean environment outside the checkout.

INSTALL_PYTHON names another interpreter to try. The git URL installs the last commit.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from factory.plant import encoded, steady
from servers.process import wait_until
from servers.tailrace import Tailrace

ROOT = Path(__file__).parents[2]
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("install")]


def call(*command, folder, stdin=""):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=folder, env=environment, input=stdin, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, tmp_path_factory):
    if request.param == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    folder = tmp_path_factory.mktemp("install")
    call(os.environ.get("INSTALL_PYTHON", sys.executable), "-m", "venv", "env", folder=folder)
    pip, source = folder / "env" / "bin" / "pip", f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        call(pip, "wheel", "--no-deps", ROOT, folder=folder)
        (source,) = folder.glob("*.whl")
    call(pip, "install", "--no-compile", source, folder=folder)
    return pip.parent


def test_run_and_shell_give_rows(programs, tmp_path):
    (tmp_path / "in.jsonl").write_text(
        call(programs / "python", ROOT / "examples" / "sensors.py", folder=tmp_path)
    )
    job = ("run", ROOT / "examples" / "sensors.sql", "--input", "in.jsonl")
    rows = call(programs / "tailrace", *job, folder=tmp_path)
    assert rows and rows == call(sys.executable, "-m", "tailrace", *job, folder=tmp_path)
    typed = """CREATE STREAM s (a STRING) WITH (kafka_topic='s', value_format='JSON');
        CREATE TABLE t AS SELECT a, MAX(REGEXP_EXTRACT('[0-9]+', a)) AS n FROM s GROUP BY a;
        INSERT INTO s VALUES ('bay 127'); SELECT n FROM t;"""
    assert "127" in call(programs / "tailrace", "shell", folder=tmp_path, stdin=typed)
    call(programs / "python", "-c", "import tailrace.mqtt, prompt_toolkit, tqdm", folder=tmp_path)


def test_rollup_sql_makes_the_graph(programs, tmp_path):
    messages = encoded(*(message for _, message in steady(0, 300)))
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(messages))
    factory = (programs / "tailrace", "factory")
    call(*factory, "replay", "in.jsonl", "--data", "data", folder=tmp_path)
    graph = call(*factory, "show", "graph", "--data", "data", folder=tmp_path)
    assert json.loads(graph.splitlines()[0])["quality"]["source_count"] == 100


def installed(programs, folder, *command):
    server = Tailrace(folder, command=command, environment={"PYTHONPATH": ""})
    server.command[0] = programs / "python"
    return server


def fetch_pages(server):
    for page in "/", "/console", "/charts", "/alerts":
        with server.open(page) as reply:
            files = re.findall(r'(?:src|href)="(/static/[^"]+)"', reply.read().decode())
        assert files
        for path in files:
            with server.open(path) as reply:
                assert reply.status == 200 and reply.read()


def test_every_script_style_and_query_is_installed(programs):
    def data_files(package):
        paths = (path for path in package.rglob("*") if path.is_file())
        return {path.relative_to(package) for path in paths if path.suffix not in (".py", ".pyc")}

    (package,) = programs.parent.glob("lib/*/site-packages/tailrace")
    assert data_files(package) == data_files(ROOT / "src" / "tailrace")


def test_simulated_factories_come_with_their_pages(programs, tmp_path):
    with installed(programs, tmp_path, "factory", "up", "--simulate") as server:
        fetch_pages(server)
        wait_until(lambda: len(server.call("/factory/api/factories")[1]["factories"]) == 3)


def test_watch_comes_with_its_script_and_pages(programs, tmp_path):
    with installed(programs, tmp_path, "watch") as server:
        fetch_pages(server)
        server.insert("signals/press", [{"temp": 71.5}])
        assert server.rows("SELECT device, value FROM signals_latest;") == [["press", 71.5]]
