import re
import shlex
from importlib.metadata import version

import pytest

from tailrace.cli.main import COMMANDS, _parse


def help_of(words, capsys):
    with pytest.raises(SystemExit):
        _parse([*words, "--help"])
    return capsys.readouterr().out


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_ends_with_examples_that_parse(command, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tailrace.toml").touch()
    text = help_of(command.split(), capsys)
    examples = text.partition("\nexamples:\n")[2].splitlines()
    assert len(examples) >= 2
    for example in examples:
        words = shlex.split(re.search(r"tailrace ([^|>]*)", example)[1])
        assert command in ("", words[0])
        _parse(words)


@pytest.mark.parametrize("command", ["factory", "edge"])
def test_each_action_has_its_own_examples(command, capsys):
    actions = re.findall(r"^    (\w+) ", help_of([command], capsys), re.MULTILINE)
    assert actions
    for action in actions:
        assert f"\nexamples:\n  tailrace {command} {action}" in help_of([command, action], capsys)


def test_version_is_the_package_s(capsys):
    with pytest.raises(SystemExit):
        _parse(["--version"])
    assert capsys.readouterr().out == f"tailrace {version('tailrace')}\n"
