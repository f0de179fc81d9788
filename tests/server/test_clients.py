"""ksqlDB's own clients, unchanged. `make clients` installs them."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from servers.process import program

ROOT = Path(__file__).parents[2]

KSQLDB = """
import asyncio, json, sys
from ksqldb import KSQLdbClient

client = KSQLdbClient(sys.argv[1])
rows = [{"device": "a", "ts": ts} for ts in (1, 2, 3)]

async def push():
    results = client.query_async("SELECT ts FROM readings EMIT CHANGES;")
    header = await anext(results)
    acks = client.inserts_stream("readings", rows)
    pushed = [(await anext(results))[0] for _ in rows]
    assert client.close_query(header["queryId"]) and [row async for row in results] == []
    return acks, pushed

acks, pushed = asyncio.run(push())
assert client.get_properties()
tables = client.ksql("SHOW TABLES;")[0]["tables"]
pulled = client.query_sync("SELECT n FROM totals WHERE device = 'a';")[1][0]
print(json.dumps([tables[0]["name"], [ack["seq"] for ack in acks], pushed, pulled]))
"""

KSQL_PYTHON_NG = """
import json, sys
from ksql import KSQLAPI, utils

client = KSQLAPI(sys.argv[1], api_key="ops", secret="word")
acks = client.inserts_stream("readings", [{"device": "a", "ts": ts} for ts in (1, 2, 3)])
sql, earliest = "SELECT ts FROM readings EMIT CHANGES LIMIT 3", {"auto.offset.reset": "earliest"}
pushed = [row["TS"] for row in client.query(sql, "utf-8", earliest, use_http2=True, parse=True)]
pulled = json.loads("".join(client.query("SELECT n FROM totals")))[1]["row"]["columns"][0]
tables = client.ksql("SHOW TABLES")[0]["tables"]
assert client.close_query("none") is False and utils.get_stream_info(client, "none") is None
client.ksql("DROP TABLE totals")
utils.drop_stream(client, "readings")
assert utils.get_all_streams(client) == ["KSQL_PROCESSING_LOG"]
print(json.dumps([tables[0]["name"], [ack["seq"] for ack in acks], pushed, pulled]))
"""

NPM = """
const Client = require("ksqldb-client");
(async () => {
  const authorization = { username: "ops", password: "word" };
  const client = new Client({ host: "http://127.0.0.1", port: +process.argv[1], authorization });
  client.authorization = authorization;  // The constructor's option alone sends no header.
  await client.connect();
  await client.executeStatement("CREATE STREAM copy AS SELECT * FROM readings;");
  const seqs = [], pushed = [];
  for (const ts of [1, 2, 3]) {
    const { data } = await client.insertInto("readings", { device: "a", ts });
    seqs.push(data.rows[0].seq);
  }
  const earliest = { properties: { "auto.offset.reset": "earliest" } };
  await client.streamQuery("SELECT ts FROM copy EMIT CHANGES;", ({ rows, metadata }) => {
    if (rows && pushed.push(rows[0].TS) === 3) client.terminatePushQuery(metadata.queryId);
  }, earliest);
  const { data } = await client.query("SELECT n FROM totals WHERE device = 'a';");
  const tables = await client.listTables();
  console.log(JSON.stringify([tables[0].name, seqs, pushed, data.rows[0].N]));
  await client.disconnect();
})();
"""


def installed(name, path):
    if not (ROOT / path).exists():
        pytest.skip(f"{name} is not installed; `make clients` does that")
    return ROOT / path


def output(*command, **environment):
    done = subprocess.run(command, capture_output=True, timeout=30, env=os.environ | environment)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.mark.parametrize(
    ("name", "code"), [("ksqldb", KSQLDB), ("ksql-python-ng", KSQL_PYTHON_NG)], ids=["ksqldb", "ng"]
)
def test_python_client(plant, name, code):
    python = installed(name, f".venv-{name}/bin/python")
    assert json.loads(output(python, "-c", code, plant.url)) == ["TOTALS", [0, 1, 2], [1, 2, 3], 3]


def test_node_client_with_a_password(plant):
    modules = installed("ksqldb-client", ".venv-npm/node_modules")
    plant.environment |= {"TAILRACE_USER": "ops", "TAILRACE_PASSWORD": "word"}
    plant.restart()
    found = output(program("node"), "-e", NPM, str(plant.port), NODE_PATH=str(modules))
    assert json.loads(found) == ["TOTALS", [0, 0, 0], [1, 2, 3], 3]


@pytest.mark.parametrize("version", ["--http1.1", "--http2", "--http2-prior-knowledge"])
def test_curl(plant, version):
    def post(path, body):
        return output(program("curl"), "-sSf", version, plant.url + path, "--data-binary", body)

    assert json.loads(post("/topics/r", '{"device": "a", "ts": 1}'))["accepted"] == 1
    assert post("/query-stream", '{"sql": "SELECT * FROM totals;"}').endswith(b'\n["a",1]\n')
