"""Time tailrace beside its peers as whole processes, and check every answer against DuckDB's."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import report
from bench.datasets import Datasets
from bench.engines import Engines
from bench.rounds import measure
from bench.workloads import SUITES, WORKLOADS, Workload, select


def main() -> int:
    options = parse_options()
    by_size: dict[int, list[str]] = {}
    for workload in options.only:
        by_size.setdefault(options.events or workload.events, []).append(workload.name)
    faults = [run(select(names), size, options) for size, names in by_size.items()]
    return 1 if any(faults) else 0


def run(workloads: list[Workload], size: int, options: Namespace) -> bool:
    """Measure and show some workloads. Return whether tailrace gave a wrong answer."""
    name = f"{size}-events-{options.devices}-devices-seed-{options.seed}"
    folder = (options.data or Path(__file__).parent / "data") / name
    data = Datasets(folder.resolve(), size, options.devices, options.seed)
    events = {workload: data.count(workload.inputs.values()) for workload in workloads}
    with TemporaryDirectory() as scratch:
        engines = Engines(data.folder, options.workers)
        results = measure(workloads, engines, Path(scratch), options.repeat, options.peers)
    report.show(results, events, options.repeat)
    return any(result["tailrace"].fault for result in results.values())


def parse_options() -> Namespace:
    parser = ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--events", type=positive, help="default: 20 million for core, else 2 million")
    add("--devices", type=positive, default=1_000, help="default: %(default)s")
    add("--seed", type=int, default=1, help="default: %(default)s")
    add("--only", nargs="+", metavar="NAMES", help=f"of: {', '.join([*SUITES, *WORKLOADS])}")
    add("--workers", type=positive, help="default: tailrace chooses")
    add("--repeat", type=positive, default=3, help="the best run counts; default: %(default)s")
    add("--no-peers", dest="peers", action="store_false", help="run DuckDB only for the answers")
    add("--data", type=Path, metavar="DIR", help="keep the inputs here, in a folder for each size")
    options = parser.parse_args()
    try:
        options.only = select(",".join(options.only or WORKLOADS).split(","), baselines=False)
    except LookupError as error:
        parser.error(str(error))
    return options


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("give 1 or more")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
