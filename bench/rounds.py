"""Running the workloads. Each round runs all once, so a slow spell hits every engine alike."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bench.answers import difference
from bench.engines import PROGRAMS, Command, Engines
from bench.workloads import Workload


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float  # Of the largest process, workers included.


@dataclass
class Result:
    """One engine's runs of one workload. They count only if there is no fault."""

    runs: list[Run] = field(default_factory=list)
    fault: str | None = None

    @property
    def best(self) -> Run:
        seconds, cpu_seconds, peaks = zip(*self.runs, strict=True)
        return Run(min(seconds), min(cpu_seconds), max(peaks))


Results = dict[Workload, dict[str, Result]]


class RunError(Exception):
    pass


def measure(
    workloads: Sequence[Workload], engines: Engines, scratch: Path, rounds: int, peers: bool
) -> Results:
    results: Results = {
        workload: {name: Result() for name in ["tailrace", *(workload.peers if peers else ())]}
        for workload in workloads
    }
    for workload in workloads:
        try:
            _run(engines, "duckdb", workload, scratch / f"{workload.name}.jsonl")
        except RunError as error:
            raise SystemExit(f"DuckDB gave no answer for {workload.name}: {error}") from None
    for number in range(1, rounds + 1):
        print(f"Round {number} of {rounds}", file=sys.stderr)
        for workload, by_engine in results.items():
            for engine, result in by_engine.items():
                if not result.fault:
                    _add_run(result, engines, engine, workload, scratch)
    return results


def _add_run(
    result: Result, engines: Engines, engine: str, workload: Workload, scratch: Path
) -> None:
    output = scratch / "output.jsonl"
    output.unlink(missing_ok=True)
    try:
        result.runs.append(_run(engines, engine, workload, output))
    except RunError as error:
        result.fault = str(error)
    else:
        wrong = difference(scratch / f"{workload.name}.jsonl", output, workload.totals_by)
        result.fault = wrong and f"wrong answer: {wrong}"


def _run(engines: Engines, engine: str, workload: Workload, output: Path) -> Run:
    command = engines.command(engine, workload, output)
    if command is None:
        raise RunError("it could not be installed")
    run, printed = time_command(command)
    if engine == "tailrace" and workload.batch_rows:
        return Run(*map(float, printed.split()), run.peak_mb)
    return run


def time_command(command: Command) -> tuple[Run, str]:
    """Run a command, and return what it took and what it printed."""
    stopwatch = [sys.executable, "-I", "-S", PROGRAMS / "stopwatch.py"]
    done = subprocess.run([*stopwatch, *command], capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"exit status {done.returncode}: {done.stderr.strip()[-400:]}")
    printed, _, figures = done.stdout.rstrip().rpartition("\n")
    return Run(*map(float, figures.split())), printed
