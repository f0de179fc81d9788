"""A file as people save it gives the clean result, or a message that names the cause."""

import pytest

from tailrace.cli.scripts import read_script
from tailrace.connectors.file.paths import open_file, open_output
from tailrace.model import types
from tailrace.model.errors import ParseError, Script
from tailrace.model.records import Field
from tailrace.model.sources import Column
from tailrace.sql.parser import parse


def read(path, type_):
    (batch,) = open_file(str(path), [Field("V", type_)], ["V", "W"]).batches()
    return [row.c0 for row in batch.rows], " ".join(bad.message for bad in batch.unreadable)


@pytest.mark.parametrize("type_", [types.DOUBLE, types.DecimalType(12, 3)])
@pytest.mark.parametrize(
    ("rows", "values", "is_doubted"),
    [
        ("12.000;a 950;b", [950], True),
        ("12.000;a 0,5;b", [12000, 0.5], False),
        ("12.000;1,5 1.234.567;2", [12000, 1234567], False),
        ("1.234,5;a -1,250;b", [1234.5, -1.25], False),
        ("12.125;a 0.250;b", [12.125, 0.25], False),
        ("12.125;40.5", [12.125], False),
        ("1,250;a 0.5;b", [0.5], True),
        ("12.125;a 0.5;b 0,5;c", [0.5, 0.5], True),
    ],
)
def test_point_between_semicolons_is_never_guessed(tmp_path, type_, rows, values, is_doubted):
    (path := tmp_path / "a.csv").write_text("\n".join(["v;w", *rows.split()]) + "\n")
    found, messages = read(path, type_)
    assert (found, "thousands" in messages) == (values, is_doubted)


def test_spreadsheet_day_is_not_read_seventy_years_late(tmp_path):
    (path := tmp_path / "a.csv").write_text("v,w\n46083,a\n20514,b\n2096-03-03,c\n")
    days, messages = read(path, types.DATE)
    assert days == [20514, 46083] and "spreadsheets" in messages
    path.unlink()
    output = open_output(str(path), None, [Column("V", types.DATE)])
    output.write_rows(list(map(output.row, days)))
    output.close()
    assert read(path, types.DATE) == (days, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_script_is_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    text = "-- café\nSHOW\nSTREAMS;\n"
    (path := tmp_path / "a.sql").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert read_script(str(path)).text == text


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("SELECT \u2018a\u2019 FROM s;", "straight quotes"),
        ("SELECT \u201ea\u201c FROM s;", "straight quotes"),
        ("\u2013 a comment", "comment with --"),
        ("SHOW STREAMS;".encode("utf-16-le").decode(), "UTF-16"),
    ],
)
def test_word_processor_marks_are_named(text, fix):
    with pytest.raises(ParseError, match=fix):
        list(parse(Script("a.sql", text)))
