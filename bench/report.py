"""The results as a Markdown table per suite, each figure beside its target."""

import os
import platform
from collections.abc import Mapping
from itertools import groupby

from bench.rounds import Result, Results
from bench.workloads import WORKLOADS, Workload

# Each figure's heading and format, and whether its target is a ceiling.
FIGURES = {
    "seconds": ("seconds", ".3f", True),
    "events_per_second": ("events/s", ",.0f", False),
    "events_per_core_second": ("events/s per core", ",.0f", False),
    "peak_mb": ("MB", ".0f", True),
    "of_baseline": ("of tumbling's rate", ".2f", False),
    "times_duckdb": ("x DuckDB's time", ".2f", True),
    "times_pyclink": ("x pyclink's time", ".2f", True),
}
# A workload that has both of these targets needs to meet only one.
EITHER = {"events_per_core_second", "times_duckdb"}


def show(results: Results, events: Mapping[Workload, int], rounds: int) -> None:
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"\nBest of {rounds} on {machine}, Python {platform.python_version()}.")
    print("MB is the peak of the largest process, workers included. Targets are in brackets.")
    for suite, workloads in groupby(results, lambda workload: workload.suite):
        print(f"\n## {suite}\n")
        print(_table([_row(workload, results, events) for workload in workloads]))
    print()
    for workload, by_engine in results.items():
        for engine, result in by_engine.items():
            if result.fault:
                print(f"{workload.name} on {engine} does not count: {result.fault}")


def figures(
    workload: Workload, results: Results, events: Mapping[Workload, int]
) -> dict[str, float]:
    """Return tailrace's figures. None comes from a run with a wrong answer."""
    valid = {name: result.best for name, result in results[workload].items() if not result.fault}
    ours = valid.pop("tailrace", None)
    if ours is None:
        return {}
    found = {
        "seconds": ours.seconds,
        "events_per_second": events[workload] / ours.seconds,
        "events_per_core_second": events[workload] / ours.cpu_seconds,
        "peak_mb": ours.peak_mb,
        **{f"times_{peer}": ours.seconds / run.seconds for peer, run in valid.items()},
    }
    if workload.baseline and (plain := figures(WORKLOADS[workload.baseline], results, events)):
        found["of_baseline"] = found["events_per_second"] / plain["events_per_second"]
    return found


def missed(targets: Mapping[str, float], found: Mapping[str, float]) -> list[str]:
    """Return the names of the figures that fall short of their targets."""
    met = {
        name: found[name] <= target if FIGURES[name][2] else found[name] >= target
        for name, target in targets.items()
        if name in found
    }
    if EITHER.issubset(targets) and any(met.get(name) for name in EITHER):
        met.update(dict.fromkeys(EITHER, True))
    return [name for name, is_met in met.items() if not is_met]


def _row(workload: Workload, results: Results, events: Mapping[Workload, int]) -> dict[str, str]:
    found = figures(workload, results, events)
    short = missed(workload.targets, found)
    row = {"workload": workload.name, "events": f"{events[workload]:,}"}
    for name, (heading, form, _) in FIGURES.items():
        if name in found:
            target = workload.targets.get(name)
            row[heading] = format(found[name], form) + (f" ({target:,})" if target else "")
            row[heading] += " MISSED" if name in short else ""
    for engine, result in results[workload].items():
        if engine != "tailrace":
            row[engine] = _peer(result)
        elif result.fault:
            row["seconds"] = "FAILED"
    return row


def _peer(result: Result) -> str:
    if result.fault:
        return "does not count"
    return f"{result.best.seconds:.3f} s, {result.best.peak_mb:.0f} MB"


def _table(rows: list[dict[str, str]]) -> str:
    headings = list({heading: None for row in [max(rows, key=len), *rows] for heading in row})
    cells = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells)
