"""The reference pages name what the code has."""

import re
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

import pytest

from tailrace.plan.statements.properties import SOURCE_PROPERTIES

DOCS = Path(__file__).parents[2] / "docs"


def test_every_property_is_documented():
    page = (DOCS / "sql.md").read_text()
    assert [name for name in SOURCE_PROPERTIES if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("command", "page"),
    [("run", "run.md"), ("infer", "exports.md"), ("shell", "shell.md"), ("test", "testing.md")],
)
def test_every_option_is_documented(command, page):
    import_module(f"tailrace.cli.{command}").add_arguments(parser := ArgumentParser(add_help=False))
    options, text = re.findall(r"--[\w-]+", parser.format_usage()), (DOCS / page).read_text()
    assert [option for option in options if option not in text] == []
