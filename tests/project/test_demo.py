import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_the_demo_accounts_for_every_reading(pytestconfig, tmp_path):
    examples = pytestconfig.rootpath / "examples"
    readings, log = tmp_path / "readings.jsonl", tmp_path / "log.jsonl"
    readings.write_bytes(subprocess.check_output([sys.executable, examples / "sensors.py"]))
    tailrace = Path(sys.executable).with_name("tailrace")
    command = [tailrace, "run", examples / "sensors.sql", "--input", readings, "--log", log]
    windows = list(map(json.loads, subprocess.check_output(command).splitlines()))
    reasons = [json.loads(line)["reason"] for line in log.read_text().splitlines()]

    assert set(reasons) == {"late", "duplicate"}
    counted = sum(window["READINGS"] for window in windows)
    assert counted + len(reasons) == len(readings.read_text().splitlines())
    assert [(it["MACHINE"], it["SINCE"]) for it in windows if it["TOO_HOT"]] == [("oven", "10:10")]
