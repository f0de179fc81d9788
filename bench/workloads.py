"""The workloads. Each is an entry of a suite's TOML file in `queries/`, beside its SQL script."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

QUERIES = Path(__file__).parent / "queries"
SUITES = ("core", "language", "time", "latency", "nexmark")


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    suite: str
    script: Path
    inputs: dict[str, str]  # Each topic's file.
    duckdb: str  # The query that gives the right answer.
    events: int = 2_000_000  # The size of its inputs, unless --events gives one.
    sources: str | None = None  # A script that declares the streams, and runs first.
    totals_by: str | None = None  # If set, only the totals for each value of this column count.
    by_arrival: bool = False  # Whether that query needs the rows in file order.
    pyclink: str | None = None
    pyclink_columns: str | None = None
    peers: Sequence[str] = ()  # The engines to time beside tailrace.
    batch_rows: int | None = None  # If set, the rows go through the library's `insert`.
    baseline: str | None = None  # The workload that this one is a variant of.
    targets: dict[str, float] = field(default_factory=dict)


def _load(suite: str) -> Iterator[Workload]:
    entries = tomllib.loads((QUERIES / f"{suite}.toml").read_text())
    defaults = entries.pop("defaults", {})
    for name, entry in entries.items():
        fields = {"script": f"{name}.sql", **defaults, **entry}
        fields["script"] = QUERIES / fields["script"]
        fields["targets"] = defaults.get("targets", {}) | entry.get("targets", {})
        yield Workload(name, suite, **fields)


WORKLOADS = {workload.name: workload for suite in SUITES for workload in _load(suite)}


def select(names: Sequence[str], *, baselines: bool = True) -> list[Workload]:
    """Return the named workloads and suites, with the baselines that they are measured against."""
    if unknown := [name for name in names if name not in WORKLOADS and name not in SUITES]:
        known = ", ".join([*SUITES, *WORKLOADS])
        raise LookupError(f"there is no suite or workload {unknown[0]}; choose from {known}")
    chosen = [it for it in WORKLOADS.values() if it.name in names or it.suite in names]
    needed = {it.baseline for it in chosen if baselines}
    return [it for it in WORKLOADS.values() if it in chosen or it.name in needed]
