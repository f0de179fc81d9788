"""tailrace is on no registry, so an install command must never ask one for it by name."""

import re
import shlex
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def test_no_message_or_page_installs_tailrace_by_name():
    paths = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.py")]
    by_name = re.compile(r"pip install (?:--?\S+ )*['\"]?tailrace\b(?!\S* @ )")
    assert [path.name for path in paths if by_name.search(path.read_text())] == []


def test_messages_name_libraries_in_the_versions_that_the_extras_need():
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    commands = re.findall(r"pip install ((?:'[^']+' ?)+)", source)
    named = {each for command in commands for each in shlex.split(command)}
    assert named == {each for extra in EXTRAS.values() for each in extra}
