import json
import sys
from pathlib import Path

import pytest

pytest.importorskip("duckdb")
pytest.importorskip("polars")

from bench.answers import difference
from bench.datasets import Datasets
from bench.engines import Engines
from bench.report import figures, missed
from bench.rounds import Result, Run, RunError, measure, time_command
from bench.workloads import WORKLOADS, select

pytestmark = pytest.mark.slow

RIGHT = [{"id": 1, "mean": 2.5, "s": {"n": 1}}, {"id": 2, "mean": None, "s": {"n": 2}}]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return Datasets(tmp_path_factory.mktemp("data"), events=6000, devices=20, seed=1)


@pytest.fixture
def compare(tmp_path):
    def compare(rows):
        for name, content in ("right", RIGHT), ("given", rows):
            (tmp_path / name).write_text("".join(f"{json.dumps(row)}\n" for row in content))
        return difference(tmp_path / "right", tmp_path / "given")

    return compare


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_each_workload_gives_duckdbs_answer(workload, data, tmp_path):
    assert data.count(workload.inputs.values())
    engines = Engines(data.folder, programs=lambda engine: Path(sys.executable).parent)
    results = measure([workload], engines, tmp_path, rounds=1, peers=False)
    assert results[workload]["tailrace"].fault is None
    assert (tmp_path / "output.jsonl").stat().st_size


def test_row_order_name_case_and_rounding_make_no_difference(compare):
    rows = [{"ID": 2, "MEAN": None, "S": {"N": 2}}, {"ID": 1, "MEAN": 2.5 + 1e-12, "S": {"N": 1}}]
    assert compare(rows) is None


@pytest.mark.parametrize(
    "change",
    [{"id": 0}, {"id": "1"}, {"mean": 2.5000001}, {"mean": None}, {"s": {"n": 2}}, {"more": 1}],
    ids=json.dumps,
)
def test_any_other_change_is_a_difference(compare, change):
    assert compare([RIGHT[0] | change, RIGHT[1]])


@pytest.mark.parametrize("rows", [[], RIGHT[:1], RIGHT * 2, RIGHT[:1] * 2])
def test_a_lost_or_repeated_row_is_a_difference(compare, rows):
    assert compare(rows)


def test_a_time_counts_only_with_the_right_answer():
    join, runs = WORKLOADS["join"], [Run(2, 2, 10), Run(1, 1, 30)]
    by_engine = {"tailrace": Result(runs), "duckdb": Result(runs), "pyclink": Result(runs, "wrong")}
    found = figures(join, {join: by_engine}, {join: 100})
    assert (found["events_per_second"], found["peak_mb"], found["times_duckdb"]) == (100, 30, 1)
    assert "times_pyclink" not in found
    by_engine["tailrace"].fault = "wrong"
    assert figures(join, {join: by_engine}, {join: 100}) == {}


def test_a_language_workload_may_meet_either_target():
    targets = WORKLOADS["nested"].targets
    assert not missed(targets, {"events_per_core_second": 1, "times_duckdb": 4})
    assert not missed(targets, {"events_per_core_second": 500_000, "times_duckdb": 9})
    assert missed(targets, {"events_per_core_second": 1, "times_duckdb": 9})


def test_a_variant_brings_its_baseline():
    assert [workload.name for workload in select(["lag"])] == ["tumbling", "lag"]


def test_peak_memory_includes_workers_but_not_the_caller():
    worker = "import os\nif os.fork(): os.wait()\nelse: held = b'x' * 100_000_000"
    assert time_command([sys.executable, "-c", worker])[0].peak_mb > 90
    assert time_command([sys.executable, "-c", "pass"])[0].peak_mb < 40


def test_a_failed_command_has_no_time():
    with pytest.raises(RunError, match="exit status 1: broken"):
        time_command([sys.executable, "-c", "raise SystemExit('broken')"])
