"""What may be skipped, and what is slow.

A test that lacks a server or a package skips itself. With `--no-skips`, as in CI, that is a
failure. Only tests of the outside data in `../shared` may still be skipped, through its fixture.

`make check` leaves out the tests that are marked `slow`. A test that starts another program through
one of `SLOW_FIXTURES` gets that mark by itself.
"""

import gc
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
NO_SHARED = "there is no ../shared folder"
SPARE_FILES = 200
SLOW_FIXTURES = {
    *("browser", "dynalite", "influxdb", "kafka", "minio", "moto"),
    *("start_mosquitto", "start_server", "start_site", "up"),
}


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test data, beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip(NO_SHARED)
    return SHARED


@pytest.fixture(scope="session")
def open_file_limit():
    return [count_open_files() + SPARE_FILES]


@pytest.fixture(autouse=True)
def few_open_files(open_file_limit):
    """Clients of earlier tests keep their files until they are collected, which is rare here.

    `select`, which some libraries use, fails on a file whose number is above 1023.
    """
    if count_open_files() > open_file_limit[0]:
        gc.unfreeze()  # A command that ran in this process has frozen all that was there.
        gc.collect()
        open_file_limit[0] = count_open_files() + SPARE_FILES


def count_open_files():
    return len(os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return forbid_skip((yield), collector.config)


def forbid_skip(report, config):
    if config.getoption("--no-skips") and report.skipped and not hasattr(report, "wasxfail"):
        _path, _line, reason = report.longrepr
        if not reason.endswith(NO_SHARED):
            report.outcome = "failed"
            report.longrepr = f"{reason}\nWith --no-skips, this test must be able to run."
    return report
