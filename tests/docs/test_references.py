"""The reference pages name what the code has."""

import re
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

import pytest

from tailrace.plan.properties import SOURCE_PROPERTIES

DOCS = Path(__file__).parents[2] / "docs"

LIMITS = {
    "Levels of nesting": "sql.cursor.MAX_DEPTH",
    "Sources in a join": "sql.query_grammar.MAX_JOINED_SOURCES",
    "Digits in a number": "sql.literals.MAX_DIGITS",
    "Precision of a declared": "plan.type_names.MAX_PRECISION",
    "Digits in the result": "plan.arithmetic._MAX_RESULT_DIGITS",
    "Characters that variables": "sql.variables.MAX_SUBSTITUTED_CHARACTERS",
    "Nesting of a `?`": "plan.drafts._MAX_PARAMETER_DEPTH",
    "Nesting of `[...]`": "model.patterns.syntax._MAX_DEPTH",
    "Different LAGs": "plan.lags.MAX_LAGS",
    "Hopping windows": "plan.window_rules.MAX_WINDOWS_PER_RECORD",
    "Panes": "plan.window_rules.MAX_PANES_PER_WINDOW",
    "Empty windows": "plan.window_rules.MAX_FILLED_WINDOWS",
    "Length of LPAD": "functions.scalar.strings.MAX_PADDED_LENGTH",
    "Items of GENERATE_SERIES": "functions.scalar.arrays.MAX_SERIES_LENGTH",
    "Values in CUBE_EXPLODE": "functions.table.MAX_CUBE_VALUES",
    "Rows from one call": "functions.user.MAX_ROWS_PER_CALL",
    "Bytes in a record": "connectors.chunks.MOST_RECORD_BYTES",
    "Lines in a CSV record": "formats.csv_records.MOST_LINES_PER_RECORD",
}


@pytest.mark.parametrize("label", LIMITS)
def test_stated_limit_is_the_real_one(label):
    module, _, name = LIMITS[label].rpartition(".")
    limit = getattr(import_module(f"tailrace.{module}"), name)
    row = rf"^\| {re.escape(label)}[^|]*\| {limit:,} \|"
    assert re.search(row, (DOCS / "sql.md").read_text(), re.MULTILINE)


def test_every_property_is_documented():
    page = (DOCS / "sql.md").read_text()
    assert [name for name in SOURCE_PROPERTIES if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("command", "page"),
    [("run", "run.md"), ("infer", "run.md"), ("shell", "shell.md"), ("test", "testing.md")],
)
def test_every_option_is_documented(command, page):
    import_module(f"tailrace.cli.{command}").add_arguments(parser := ArgumentParser(add_help=False))
    options, text = re.findall(r"--[\w-]+", parser.format_usage()), (DOCS / page).read_text()
    assert [option for option in options if option not in text] == []
