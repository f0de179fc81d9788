"""The servers' units, and the settings that go with them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from servers.process import program

from tailrace.cli.main import _parse, main

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy" / "systemd"
UNITS = [f"tailrace-{name}.service" for name in ("serve", "watch", "factory")]


def setting(unit, name):
    return re.search(rf"^{name}=(.*)", (FOLDER / unit).read_text(), re.MULTILINE)[1]


def arguments(unit, folder):
    return shlex.split(setting(unit, "ExecStart").replace("/etc/tailrace", str(folder)))[1:]


@pytest.fixture
def secrets(monkeypatch):
    for name in re.findall(r"^#(\w+)=", (FOLDER / "tailrace.env").read_text(), re.MULTILINE):
        monkeypatch.setenv(name, "secret")


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_finds_no_fault(unit, tmp_path):
    text = (FOLDER / unit).read_text().replace("/opt/tailrace/bin/tailrace", sys.executable)
    (tmp_path / unit).write_text(text)
    command = [program("systemd-analyze"), "verify", "--man=no", tmp_path / unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, unit in done.stderr) == (0, False), done.stderr


@pytest.mark.parametrize("unit", UNITS)
def test_each_line_of_the_sample_works_and_the_data_is_writable(unit, tmp_path, secrets):
    sample = (FOLDER / "tailrace.toml").read_text()
    for text in (sample, re.sub(r"^#(?=\w)", "", sample, flags=re.MULTILINE)):
        (tmp_path / "tailrace.toml").write_text(text)
        options = _parse(arguments(unit, tmp_path))[1]
        assert options.data == f"/var/lib/{setting(unit, 'StateDirectory')}"
    assert options.notify == ["oncall=secret"]
    assert f"u {setting(unit, 'User')} " in (FOLDER / "tailrace.sysusers.conf").read_text()


@pytest.mark.parametrize("unit", UNITS)
def test_a_wrong_setting_gives_the_status_that_is_not_restarted(unit, tmp_path):
    (tmp_path / "tailrace.toml").write_text("prot = 1")
    assert str(main(arguments(unit, tmp_path))) == setting(unit, "RestartPreventExitStatus")


def test_the_manual_names_only_files_settings_and_metrics_that_exist(tmp_path, secrets):
    page = (ROOT / "docs" / "operating.md").read_text()
    assert all((ROOT / each).exists() for each in re.findall(r"deploy/[\w/.-]+", page))
    for text in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        (file := tmp_path / "tailrace.toml").write_text(text)
        _parse(["factory", "up", "--config", str(file)])
    metrics = (ROOT / "src" / "tailrace" / "server" / "metrics.py").read_text()
    named = re.findall(r"tailrace_(\w+)", page)
    assert named and [name for name in named if f'"{name}"' not in metrics] == []
