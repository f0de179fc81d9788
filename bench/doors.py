"""The server's other ways in and out, on rows with text, a TIMESTAMP and NULLs.

Run it as `python -m bench.doors`. Each rate is given by the clock and per CPU second of the server.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from bench.server import HOST, Tailrace, rate
from tailrace.model.text import timestamp_text

ROWS, SMALL_REQUESTS, START_MS = 200_000, 3200, 1_772_000_000_000
COLUMNS = "(machine STRING, at TIMESTAMP, rpm INT, load DOUBLE, note STRING)"
STREAM = "CREATE STREAM {0} {1} WITH (kafka_topic='{0}', value_format='{2}');"
SELECT = "SELECT * FROM lines;"


def rows() -> list[dict[str, Any]]:
    chance = Random(1)
    return [
        {
            "machine": f"m{chance.randrange(300)}",
            "at": timestamp_text(START_MS + n),
            "rpm": chance.randrange(3000),
            "load": chance.choice([None, round(chance.random() * 100, 2)]),
            "note": chance.choice([None, "fine", "hot, loud"]),
        }
        for n in range(ROWS)
    ]


def large(server: Tailrace, some: list[dict[str, Any]]) -> None:
    lines = "\n".join(map(json.dumps, some)).encode()
    points = "".join(f"cpu,machine={it['machine']} rpm={it['rpm']}i\n" for it in some).encode()
    requests = {
        "POST /topics, JSON Lines": ("/topics/lines", lines),
        "POST /topics, a JSON array": ("/topics/others", json.dumps(some).encode()),
        "/inserts-stream": ("/inserts-stream", b'{"target":"others"}\n' + lines),
        "POST /write": ("/write", points),
        "/query-stream": ("/query-stream", {"sql": SELECT}),
        "/query": ("/query", {"ksql": SELECT}),
        "GET /sql, CSV": (f"/sql?format=csv&q={quote(SELECT)}", None),
        "GET /sql, JSON": (f"/sql?q={quote(SELECT)}", None),
    }
    for name, (path, body) in requests.items():
        with rate(server, f"{name}, rows", ROWS), server.open(path, body) as reply:
            data = reply.read()
        assert reply.status < 300, data


def small(server: Tailrace, some: list[dict[str, Any]], clients: int) -> None:
    def post(own: list[dict[str, Any]]) -> None:
        with closing(HTTPConnection(HOST, server.port)) as connection:
            for row in own:
                connection.request("POST", "/topics/others", json.dumps(row).encode())
                assert b'"accepted":1' in connection.getresponse().read()

    what = f"POST /topics, one row a request, {clients} at once"
    with rate(server, what, SMALL_REQUESTS), ThreadPoolExecutor(clients) as threads:
        list(threads.map(post, (some[n:SMALL_REQUESTS:clients] for n in range(clients))))


def main() -> None:
    with TemporaryDirectory() as folder, Tailrace(Path(folder)) as server:
        for name, format_name in ("lines", "JSON"), ("others", "JSON"):
            server.ksql(STREAM.format(name, COLUMNS, format_name))
        server.ksql(STREAM.format("cpu", "(machine STRING, rpm INT)", "INFLUX"))
        large(server, some := rows())
        for clients in 1, 16:
            small(server, some, clients)


if __name__ == "__main__":
    main()
