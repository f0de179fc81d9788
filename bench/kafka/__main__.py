"""Time tailrace and Kafka Streams on one broker. It needs `make kafka`, and Linux."""

import os
import subprocess
import sys
from argparse import ArgumentParser
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[1] / "tests"))

from servers.kafka import JARS, Kafka  # noqa: E402

from bench.datasets import Datasets  # noqa: E402
from bench.kafka.jobs import NAMES, Job  # noqa: E402
from bench.kafka.runs import Figures, Run  # noqa: E402

PARTS = ("tailrace", "streams", "two", "takeover")
INPUTS = ("unkeyed", "keyed")


def main() -> None:
    parser = ArgumentParser("python -m bench.kafka", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--only", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--input", action="append", choices=INPUTS, help="default: both")
    parser.add_argument("--broker", metavar="HOST:PORT", help="default: start one")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each start would compile the source.
    name = f"{options.events}-events-1000-devices-seed-1"
    data, parts = (
        Datasets(HERE.parent / "data" / name, options.events, 1000, 1),
        options.only or PARTS,
    )
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        address = options.broker or stack.enter_context(Kafka(folder, jvm=["-Xmx1g"])).address
        if "streams" in parts:
            javac = ["javac", "-cp", f"{JARS}/*", "-d", folder, HERE / "Peer.java"]
            subprocess.run(javac, check=True)
        print("| Workload | Input | Engine | Events per CPU second | Seconds | Peak MB | Answer |")
        print("|---|---|---|--:|--:|--:|---|")
        for kind, workload in product(options.input or INPUTS, options.workloads):
            job = Job(workload, address, data, folder, is_keyed=kind == "keyed")
            job.load()
            job.end()
            if "tailrace" in parts:
                show(job, "tailrace", on_tailrace(job, servers=1))
            if "two" in parts:
                show(job, "tailrace, 2 servers", on_tailrace(job, servers=2))
            if "streams" in parts:
                show(job, "Kafka Streams", on_streams(job, folder))
        if "takeover" in parts:
            seconds = take_over(Job("tumbling", address, data, folder))
            print(f"\nResults went on {seconds:.1f} s after one of two servers was killed.")


def on_tailrace(job: Job, servers: int) -> Figures:
    with Run(job) as run:
        for _ in range(servers):
            run.start_tailrace()
        run.wait_for_rows(job.expected_rows)
        return run.figures()


def on_streams(job: Job, classes: Path) -> Figures:
    with Run(job) as run:
        run.start_peer(classes)
        run.wait_for_peer()
        return run.figures()


def take_over(job: Job) -> float:
    """Kill a server that has state, and time the first result that needs its partitions."""
    with Run(job) as run:
        run.start_tailrace()
        run.start_tailrace()
        job.load()
        while not run.results.messages or run.results.count(0) < run.results.count(5):
            run.results.count()
        run.processes.pop().kill()
        killed_at = monotonic()
        job.end()
        run.wait_for_rows(job.expected_rows)
        return monotonic() - killed_at


def show(job: Job, engine: str, figures: Figures) -> None:
    rate, answer = job.events / figures.cpu_seconds, figures.difference or "DuckDB's"
    cells = f"{rate:,.0f}", f"{figures.seconds:.1f}", f"{figures.peak_mb:.0f}"
    print(
        "|", " | ".join([job.name, INPUTS[job.is_keyed], engine, *cells, answer]), "|", flush=True
    )


if __name__ == "__main__":
    main()
