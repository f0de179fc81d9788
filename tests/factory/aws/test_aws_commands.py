import json
import subprocess
import sys
from pathlib import Path

import pytest
from factory.aws.accounts import create_table_and_bucket
from factory.plant import at, encoded, reading, steady

from tailrace.cli.main import main


@pytest.fixture
def factory(aws, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)

    def run(*arguments):
        status = main(["factory", *arguments])
        out, err = capsys.readouterr()
        return status, list(map(json.loads, out.splitlines())), err

    return run


def test_the_commands_give_the_same_on_aws_as_on_a_folder(factory):
    Path("in.jsonl").write_bytes(b"\n".join(encoded(*(it for _, it in steady(290, 310)))))
    name, results = create_table_and_bucket(), []
    for out, stores in ("a", ["--table", name, "--bucket", name]), ("b", ["--data", "data"]):
        assert factory("replay", "in.jsonl", *stores)[0] == 0
        rebuilt = factory("rebuild", "--from", at(0), "--to", at(600), *stores)
        assert rebuilt == (0, [], "Buckets: 2 recomputed, 0 changed.\n")
        assert factory("export", out, "--prefix", "processed/", *stores)[0] == 0
        files = {it.relative_to(out): it.read_bytes() for it in Path(out).rglob("*.json")}
        graph = [it["sensor"] for it in factory("show", "graph", *stores)[1]]
        results.append((factory("show", "latest", *stores)[1], graph, files))
    assert results[0] == results[1]
    assert [len(it) for it in results[0]] == [1, 2, 7 * 3 + 2 + 1]  # Readings, infra, a refresh.


def test_up_runs_on_a_table_and_a_bucket(factory, start_server):
    name = create_table_and_bucket()
    stores = "--table", name, "--bucket", name
    server = start_server(*stores, command=("factory", "up"))
    status, receipt = server.call("/factory/messages", *encoded(reading(0, celsius=31.5)))
    assert (status, receipt["accepted"]) == (200, 1)
    [latest] = factory("show", "latest", *stores)[1]
    assert latest["factory_state"]["temperature_celsius"] == 31.5


@pytest.mark.parametrize(
    ("stores", "status", "said"),
    [
        ([], 2, "Give --data DIR, or"),
        (["--table", "absent"], 2, "--table and --bucket go together"),
        (["--table", "absent", "--bucket", "absent"], 1, "Check its name"),
    ],
)
def test_wrong_stores_are_explained(factory, stores, status, said):
    found, _, err = factory("show", "latest", *stores)
    assert (found, said in err) == (status, True)


def test_without_boto3_the_extra_is_named():
    code = "import sys; sys.modules['boto3'] = None; import tailrace.factory.aws"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'boto3" in done.stderr
