"""Every Nexmark query gives DuckDB's rows. Both engines run in this process, so it is quick."""

import pytest

pytest.importorskip("duckdb")
pytest.importorskip("polars")

import duckdb

from bench.answers import difference
from bench.datasets import Datasets
from bench.engines import Engines
from bench.workloads import WORKLOADS
from tailrace.cli.main import main


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return Datasets(tmp_path_factory.mktemp("data"), events=4000, devices=1, seed=2)


@pytest.mark.parametrize("number", range(24))
def test_each_query_gives_duckdbs_rows(number, data, tmp_path):
    workload = WORKLOADS[f"nexmark_{number}"]
    assert data.count(workload.inputs.values())
    engines = Engines(data.folder, workers=1, programs=lambda engine: tmp_path)
    expected, actual = tmp_path / "expected.jsonl", tmp_path / "actual.jsonl"
    _python, _program, *statements = engines.command("duckdb", workload, expected)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.execute(";".join(statements))
    _program, *arguments = engines.command("tailrace", workload, actual)
    assert main(list(map(str, arguments))) == 0
    assert expected.stat().st_size
    assert difference(expected, actual, workload.totals_by) is None


@pytest.mark.parametrize(("counts", "agree"), [((1, 2), True), ((1, 1), False), ((3, 3), False)])
def test_windows_that_go_by_the_clock_must_have_the_right_totals(counts, agree, tmp_path):
    expected, actual = tmp_path / "expected.jsonl", tmp_path / "actual.jsonl"
    expected.write_text('{"k": 7, "n": 3}\n')
    rows = [f'{{"K": 7, "START": {start}, "N": {n}}}\n' for start, n in enumerate(counts)]
    actual.write_text("".join(rows))
    assert (difference(expected, actual, totals_by="k") is None) == agree
