import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
SOURCE = "".join(path.read_text() for path in ROOT.glob("src/tailrace/factory/edge/*.py"))
SETTINGS = set(re.findall(r'(?:settings\.\w+|url)\(\s*"([A-Z0-9_]+)"', SOURCE))


def test_every_setting_is_documented():
    documented = set(re.findall(r"`([A-Z0-9_]+)`", (ROOT / "docs" / "edge.md").read_text()))
    assert len(SETTINGS) > 30
    assert SETTINGS - documented == set()


def test_sample_environment_names_real_settings():
    sample = (ROOT / "deploy" / "systemd" / "edge.env").read_text()
    assert set(re.findall(r"AEGIS_(\w+)=", sample)) - SETTINGS == set()


@pytest.mark.parametrize("action", ["publish", "upload"])
def test_missing_setting_gives_the_status_that_systemd_does_not_restart(edge, action):
    unit = (ROOT / "deploy" / "systemd" / "tailrace-edge@.service").read_text()
    assert f"RestartPreventExitStatus={edge(action).wait()}\n" in unit
