"""The five workloads on three partitions give DuckDB's answers, whatever befalls the servers."""

import re
import shutil
import signal

import pytest
from servers.process import wait_until

from tests.simulation.simulation import failure_on_kafka

pytest.importorskip("confluent_kafka")

from bench.datasets import Datasets
from bench.kafka.jobs import NAMES, Job, Results

PATIENCE_SECONDS = 180


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return Datasets(tmp_path_factory.mktemp("data"), events=60_000, devices=100, seed=1)


@pytest.mark.parametrize("name", NAMES)
def test_a_preloaded_workload_gives_duckdbs_answer(name, cluster, data, tmp_path):
    job, sink = Job(name, cluster.address, data, tmp_path), cluster.named("@out")
    job.load()
    job.end(partitions=1)  # The other two close nothing, until they count as idle.
    db = cluster.connect()
    db.execute(job.script(sink).read_text())
    results = Results(job, sink)
    wait_until(lambda: results.count() >= job.expected_rows, PATIENCE_SECONDS)
    assert results.difference() is None
    assert (db.skipped, cluster.warnings) == ({}, [])


def test_results_are_exactly_once_through_every_fault(kafka, cluster, serve, data, tmp_path):
    """All five run at once on two servers. Each fault strikes while a part is being worked on."""
    jobs = [Job(name, cluster.address, data, tmp_path) for name in NAMES]
    scripts = [job.script(cluster.named(f"@{job.name}")) for job in jobs]
    for job, script in zip(jobs, scripts, strict=True):
        script.write_text(re.sub(r" (results|readings)\b", rf" {job.name}_\1", script.read_text()))
    first, second = serve(*scripts), serve(*scripts)
    results = [Results(job, cluster.named(f"@{job.name}")) for job in jobs]
    watched = results[NAMES.index("tumbling")]

    def wipe():
        first.kill()
        shutil.rmtree(first.data)
        first.start()

    faults = [
        # It is thrown out of its groups meanwhile, and wakes with work that it must not commit.
        lambda: first.process.send_signal(signal.SIGSTOP),
        lambda: first.process.send_signal(signal.SIGCONT),
        second.kill,
        lambda: serve(*scripts),
        wipe,
        kafka.restart,
    ]
    for part, fault in enumerate(faults):
        before = watched.count(0)
        for job in jobs:
            job.load(2 * part, 2 * len(faults))
        wait_until(lambda before=before: watched.count() > before, PATIENCE_SECONDS)
        for job in jobs:
            job.load(2 * part + 1, 2 * len(faults))
        fault()
    for job in jobs:
        job.end()
    for job, each in zip(jobs, results, strict=True):
        wait_until(lambda r=each, n=job.expected_rows: r.count() >= n, PATIENCE_SECONDS)
    wait_until(lambda: all(each.count(0) == each.count(0.5) for each in results))
    assert [each.difference() for each in results] == [None] * len(jobs)


@pytest.mark.parametrize("seed", [1, 23])
def test_a_generated_script_gives_the_rows_that_it_gives_embedded(kafka, seed):
    assert failure_on_kafka(seed, kafka.address) is None
