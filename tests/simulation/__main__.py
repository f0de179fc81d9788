"""Runs a range of seeds: `python -m tests.simulation 0 1000`."""

from argparse import ArgumentParser
from collections import Counter
from random import Random

from tests.simulation.simulation import WAYS, failure_on_kafka, failures

parser = ArgumentParser(prog="python -m tests.simulation")
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("count", type=int, nargs="?", default=1, help="how many seeds")
parser.add_argument("--way", action="append", choices=WAYS, help="default: all")
parser.add_argument("--sample", type=int, metavar="N", help="try only N of the ways on each script")
parser.add_argument("--reports", type=int, default=3, metavar="N", help="shrink and show only N")
parser.add_argument("--kafka", metavar="HOST:PORT", help="run on this broker, and in no other way")
options = parser.parse_args()

tried, wrong = Counter(), []
for seed in range(options.first, options.first + options.count):
    names = options.way or list(WAYS)
    names = Random(f"ways {seed}").sample(names, options.sample) if options.sample else names
    tried.update(["kafka"] if options.kafka else names)
    is_shown = len(wrong) < options.reports
    reports = failures(seed, names, shrinks=is_shown)
    if report := failure_on_kafka(seed, options.kafka) if options.kafka else next(reports, None):
        print(report if is_shown else report.partition(":")[0], flush=True)
        wrong.append(seed)
print(f"{len(wrong)} of {options.count} scripts were wrong, in {tried.total()} runs.")
raise SystemExit(bool(wrong))
