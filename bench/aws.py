"""Measure the pipeline's Lambda functions: requests and cost, the zip, imports, and a bucket's CPU.

The handlers run against dynalite, which reports capacity units as DynamoDB does, MinIO and moto.
"""

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from math import ceil
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from botocore.handlers import BUILTIN_HANDLERS

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from factory.aws.accounts import create_table_and_bucket, session
from factory.aws.deployed import NAMES, Package, object_created, received
from servers.aws import aws_variables
from servers.dynalite import Dynalite
from servers.minio import Minio
from servers.moto import Moto

from tailrace.factory.aws import aggregator, alerts, processor
from tailrace.factory.aws.stores import function_stores
from tailrace.factory.contract import times
from tailrace.factory.edge.generators import fleet, timeline
from tailrace.factory.graph.aggregator import Aggregator
from tailrace.factory.graph.observations import Bucket, stored_observations
from tailrace.factory.graph.rollup import roll_up
from tailrace.factory.settings import Settings

START_MS, BUCKET_MS, MONTH_MS = 1_780_012_800_000, 300_000, 30 * 86_400_000
BUCKETS = 2  # Counted, after one to settle.
FACTORY = "factory-a"

# Dollars a million, on demand in us-east-1.
PRICES = {"write units": 0.625, "read units": 0.125, "S3 PUT": 5.0, "S3 GET": 0.4, "SQS": 0.4}
KINDS = {
    **dict.fromkeys(["GetItem", "Query"], "table reads"),
    **dict.fromkeys(["PutItem", "BatchWriteItem", "DeleteItem"], "table writes"),
    "PutObject": "S3 PUT",
    "GetObject": "S3 GET",
    "SendMessage": "SQS",
}
POLLERS = 2  # Lambda's, of the queue. Each makes its own batches, and asks every 20 s when idle.


class Meter:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.keys: list[str] = []
        BUILTIN_HANDLERS.extend([("provide-client-params", self._ask), ("after-call", self._count)])

    def _ask(self, params: dict[str, Any], model: Any, **_: object) -> None:
        if KINDS.get(model.name, "").startswith("table"):
            params["ReturnConsumedCapacity"] = "TOTAL"
        if kind := KINDS.get(model.name):
            self.keys.append(params["Key"] if kind == "S3 PUT" else "")
            self.counts[kind] += 1

    def _count(self, parsed: dict[str, Any], model: Any, **_: object) -> None:
        if used := parsed.get("ConsumedCapacity"):
            unit = "read units" if KINDS[model.name] == "table reads" else "write units"
            units = (used[0] if isinstance(used, list) else used)["CapacityUnits"]
            self.counts[unit] += max(units, 1)  # Unlike dynalite, AWS charges for an empty query.

    def take(self) -> Counter[str]:
        counts, self.counts, self.keys = self.counts, Counter(), []
        return counts


def main() -> None:
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        imports(Package(folder))
        table, bucket, rest = (stack.enter_context(it(folder)) for it in (Dynalite, Minio, Moto))
        for name in [it for it in os.environ if it.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(aws_variables(rest.url), FACTORY_IDS=FACTORY)
        os.environ.update(AWS_ENDPOINT_URL_DYNAMODB=table.url, AWS_ENDPOINT_URL_S3=bucket.url)
        meter = Meter()
        queue_url = session().client("sqs").create_queue(QueueName="batches")["QueueUrl"]
        for layout, url in ("Compatible", ""), ("Batched", queue_url):
            name = create_table_and_bucket()
            os.environ.update(DYNAMODB_TABLE_NAME=name, S3_BUCKET_NAME=name, BATCH_QUEUE_URL=url)
            function_stores.cache_clear()
            report(layout, *operate(meter, url))
        bucket_cpu()


def imports(package: Package) -> None:
    code = "import boto3, time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    modules = {name: f"tailrace.factory.aws.{name}" for name in NAMES}
    modules["aggregator"] += ", tailrace.api.connection"  # Its first call imports the engine.
    for name, module in modules.items():
        command = [package.python, "-S", "-P", "-c", code.format(module)]
        runs = [float(subprocess.check_output(command, env=package.variables)) for _ in range(5)]
        print(f"Import of {name}, beyond boto3: {median(runs) * 1000:.0f} ms")


def operate(meter: Meter, queue_url: str) -> tuple[int, dict[str, Counter[str]]]:
    """Play AWS's part for one factory. Return how many messages it sent, and who asked for what."""
    end_ms, counted_ms = START_MS + (BUCKETS + 1) * BUCKET_MS, START_MS + BUCKET_MS
    events = [(ms, "messages", it) for ms, it in timeline(fleet(1), START_MS, end_ms)]
    refresh = {"action": "refresh_pipeline_status"}
    events += [(ms, "refresh", refresh) for ms in range(START_MS + 30_000, end_ms, 60_000)]
    events += [(ms, "graph", {}) for ms in range(counted_ms, end_ms + 1, BUCKET_MS)]
    spent = {
        it: Counter[str]() for it in ("messages", "refresh", "alerts", "graph", "batches", "raw")
    }
    for now_ms, part, event in sorted(events, key=lambda it: it[0]):
        times.time_ns = lambda now_ms=now_ms: now_ms * 1_000_000
        (aggregator if part == "graph" else processor).handler(event)
        snapshots = [it for it in meter.keys if it.startswith(f"processed/{FACTORY}/state_snap")]
        spent[part] += meter.take() + Counter(calls=1)
        spent["raw"]["S3 PUT"] += part == "messages"
        for key in snapshots:
            alerts.handler(object_created(key))
            spent["alerts"] += meter.take() + Counter(calls=1)
        if part == "graph" and queue_url:
            records = received(queue_url)
            for poller in range(POLLERS):
                processor.handler({"Records": records[poller::POLLERS]})
            # At worst a receive for each message; deletes go by tens.
            polls = len(records) + ceil(len(records) / 10) + POLLERS * BUCKET_MS // 20_000
            spent["batches"] += meter.take() + Counter(SQS=polls, calls=POLLERS)
        if part == "graph" and now_ms == counted_ms:
            spent = {name: Counter[str]() for name in spent}
    return spent["messages"]["calls"], spent


def report(layout: str, messages: int, spent: dict[str, Counter[str]]) -> None:
    columns = ["calls", "table reads", "table writes", *PRICES]
    print(f"\n{layout} layout, per message ({messages} of them)")
    print(f"{'':10}{''.join(f'{it:>14}' for it in columns)}{'$ a month':>14}")
    for part, counts in (spent | {"all": sum(spent.values(), Counter[str]())}).items():
        dollars = sum(counts[it] * price / 1e6 for it, price in PRICES.items())
        cells = [counts[it] / messages for it in columns] + [
            dollars * MONTH_MS / BUCKETS / BUCKET_MS
        ]
        print(f"{part:10}{''.join(f'{it:14.2f}' for it in cells)}")


def bucket_cpu() -> None:
    """A run compiles the SQL once, so it is timed with one bucket and with more."""
    stores = function_stores()
    buckets = [Bucket(FACTORY, START_MS + n * BUCKET_MS) for n in range(BUCKETS + 1)]
    found = {it: list(stored_observations(stores.table, BUCKET_MS, it)) for it in buckets}
    jobs = {
        "the rollup alone": lambda some: roll_up(some, [it for b in some for it in found[b]]),
        "with boto3's requests": lambda some: list(Aggregator(stores, Settings()).write(some)),
    }
    print()
    for name, job in jobs.items():
        pairs = [(cpu_ms(job, buckets[:1]), cpu_ms(job, buckets)) for _ in range(41)]
        one, each = median(a for a, _ in pairs), median((b - a) / BUCKETS for a, b in pairs)
        print(f"CPU, {name}: {each:.1f} ms a bucket, and {one - each:.1f} ms a run")


def cpu_ms(job: Any, buckets: list[Bucket]) -> float:
    start = time.process_time()
    job(buckets)
    return (time.process_time() - start) * 1000


if __name__ == "__main__":
    main()
