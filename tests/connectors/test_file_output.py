import json
from decimal import Decimal

import pytest

from tailrace.connectors.file.paths import open_file, open_output
from tailrace.formats.table import render
from tailrace.model import types as t
from tailrace.model.errors import DataError
from tailrace.model.records import Field
from tailrace.model.sources import Column

NAN, INF = float("nan"), float("inf")


@pytest.fixture
def written(tmp_path):
    def write(name, columns, rows, deleted=(), format_=None):
        columns = [Column(*column) for column in columns.items()]
        keys = [columns[0].name] if deleted else []
        output = open_output(str(tmp_path / name), format_, columns, keys)
        made = [output.row(*row) for row in rows] + [output.deletion(key) for key in deleted]
        for part in ([], made[:1], made[1:]):
            output.write(output.encode(part))
        output.close()
        return (tmp_path / name).read_bytes().decode(errors="replace")

    return write


@pytest.mark.parametrize("name", ["o.jsonl", "o.json", "o.csv", "o.tsv", "o.csv.gz", "o.jsonl.gz"])
@pytest.mark.parametrize("odd_name", ["Ü", 'A"\\,B'])
def test_what_is_written_reads_back(written, tmp_path, name, odd_name):
    columns = {
        odd_name: t.STRING,
        "V": t.DOUBLE,
        "D": t.DecimalType(4, 2),
        "B": t.BYTES,
        "M": t.MapType(t.STRING, t.ArrayType(t.DOUBLE)),
    }
    rows = [
        ['a,"b"\n\tc', NAN, Decimal("-1.50"), b"hi", {"k": [1.0]}],
        ["x", -INF, None, None, None],
        [None, 1e-9, Decimal("0.00"), b"\0", {"k": [INF, None]}],
    ]
    written(name, columns, rows)
    fields = [Field(*column) for column in columns.items()]
    source = open_file(str(tmp_path / name), fields, list(columns))
    back = [[getattr(r, f"c{i}") for i in range(5)] for b in source.batches() for r in b.rows]
    rows[0][1] = rows[1][1] = rows[2][4]["k"][0] = None  # As input, NaN and infinity are NULL.
    assert repr(back) == repr(rows)


def test_json_keeps_full_scale_and_non_finite_doubles(written):
    assert written("o", {"D": t.DecimalType(9, 8)}, [[Decimal("1E-8")]]) == '{"D":0.00000001}\n'
    assert written("o2", {"V": t.DOUBLE}, [[None], [NAN]]) == '{"V":null}\n{"V":"NaN"}\n'


def test_deletion_is_its_key_and_a_mark(written):
    arguments = ({"K": t.INTEGER, "V": t.DOUBLE}, [[1, 2.0]], [1])
    assert written("o.jsonl", *arguments) == '{"K":1,"V":2.0}\n{"K":1,"$deleted":true}\n'
    assert written("o.csv", *arguments) == "K,V,$deleted\n1,2.0,\n1,,true\n"
    assert written("o", *arguments, "table").endswith("NULL  (deleted)\n")


def test_output_with_no_rows_is_still_well_formed(written):
    assert written("o.csv", {"A": t.INTEGER}, []) == "A\n"
    assert json.loads(written("o.json", {"A": t.INTEGER}, [])) == []
    assert written("o", {"A": t.INTEGER}, [], format_="table") == "A\n-\n"


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers(written):
    rows = [["=1+1", -1], ["-2.5", -2], ["-2+3", 0], [" @x", 1]]
    text = written("o.csv", {"=A": t.STRING, "N": t.INTEGER}, rows)
    assert text == "'=A,N\n'=1+1,-1\n-2.5,-2\n'-2+3,0\n' @x,1\n"


def test_file_is_untouched_until_the_first_write(tmp_path):
    path = tmp_path / "o.csv"
    path.write_text("precious")
    output = open_output(str(path), None, [Column("A", t.INTEGER)], [])
    assert path.read_text() == "precious"
    output.write(output.encode([output.row(1)]))
    assert path.read_text() == "A\n1\n"
    output.close()


def test_place_that_cannot_be_written_is_refused_at_once(tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "o.csv"):
        with pytest.raises(DataError, match="Cannot write"):
            open_output(str(path), None, [], [])


def test_table_aligns_wide_characters_and_escapes_controls():
    assert render(["NAME", "N", "WINDOWEND"], [["温度計", 10, 0], ["\x1b[2J", None, 1500]]) == (
        "NAME    |    N | WINDOWEND\n"
        "--------+------+------------------------\n"
        "温度計  |   10 | 1970-01-01 00:00:00\n"
        "\\x1b[2J | NULL | 1970-01-01 00:00:01.500\n"
    )
