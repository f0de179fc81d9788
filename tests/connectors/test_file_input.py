import csv
import gzip
import io
import json
import os
import random
import subprocess
import sys

import pytest

from tailrace.connectors.file import chunks, decoding, input_file
from tailrace.connectors.file.paths import input_paths, open_file
from tailrace.model import types as t
from tailrace.model.errors import DataError
from tailrace.model.records import Field

FIELDS = (Field("ID", t.INTEGER), Field("NAME", t.STRING), Field("V", t.DOUBLE))
NAMES = [field.name for field in FIELDS]
ROWS = [(1, "é", 1.5), (2, None, None)]
OBJECTS = [{"id": 1, "name": "é", "v": 1.5}, {"id": 2}]
JSONL = "".join(json.dumps(record) + "\n" for record in OBJECTS)
CSV = "id,name,v\n1,é,1.5\n2,,\n"


@pytest.fixture
def opened(tmp_path):
    def make(data, name="in", fields=FIELDS):
        path = tmp_path / name
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return open_file(str(path), fields, NAMES)

    return make


def gathered(batches, offset=0):
    rows, bad = [], []
    for batch in batches:
        rows += [
            (batch.origin(i)[0] + offset, (r.c0, r.c1, r.c2)) for i, r in enumerate(batch.rows)
        ]
        bad += [(entry.line + offset, entry.message) for entry in batch.unreadable]
    return rows, bad


def read(source):
    rows, bad = gathered(source.batches())
    return [row for _, row in rows], [line for line, _ in bad]


FORMS = {
    "json lines": JSONL,
    "json lines with a BOM and CRLF": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "json lines with no last line break": JSONL.rstrip(),
    "json lines with bare returns": JSONL.replace("\n", "\r"),
    "array": json.dumps(OBJECTS),
    "pretty array": json.dumps(OBJECTS, indent=2),
    "pretty objects": "\n".join(json.dumps(record, indent=2) for record in OBJECTS),
    "gzip in two members": gzip.compress(JSONL[:9].encode()) + gzip.compress(JSONL[9:].encode()),
    "csv": CSV,
    "tsv": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "sep line": "sep=:\n" + CSV.replace(",", ":"),
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "bare returns": CSV.replace("\n", "\r"),
    "UTF-16": CSV.encode("utf-16"),
    "title": "Name\nExported today,,\n\n" + CSV,
    "empty rows": CSV.replace("\n", "\n,,\n\n"),
    "repeated header": "id,name,v\n1,é,1.5\n\ufeffid,name,v\n2,,\n",
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators in rows only": "id,name,v\n1,é,1.5,\n2,,,\n",
    "padded": 'Id, NAME, v\n1, "é", 1.5\n2, , \n',
    "other order and columns": 'v,x," Name ",ID\n1.5,"a\nb",é,1\n,,,2',
}


@pytest.mark.parametrize("form", FORMS)
def test_file_as_people_save_it_gives_the_clean_rows(opened, form):
    source = opened(FORMS[form])
    assert read(source) == (ROWS, [])
    assert source.done == source.size


@pytest.mark.parametrize("line", ['3,"open,1', '3,"a"b,1', "3,a", "3,a,1,9", "x,a,1", "3,a,nul"])
def test_bad_csv_record_costs_only_itself(opened, line):
    assert read(opened(f'id,name,v\n{line}\n1,"é",1.5\n2,,\n')) == (ROWS, [2])
    assert read(opened(f"id,name,v\n{line}\n1,é,1.5\n2,,\n")) == (ROWS, [2])


@pytest.mark.parametrize("broken", ['{"id": 3', '{"id": "3}', "17", '{"id": 3,,}'])
def test_bad_array_element_costs_only_itself(opened, broken):
    first, second = map(json.dumps, OBJECTS)
    assert read(opened(f"[\n {first},\n {broken},\n {second}\n]")) == (ROWS, [3])


def test_array_that_is_cut_short_is_reported(opened):
    assert read(opened(json.dumps(OBJECTS)[:-1])) == (ROWS, [1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("id,nmae,v\n1,a,2\n", r"(?s)no column NAME.*id, nmae, v"),
        ("id,name,v,Name\n1,a,2,b\n", "NAME 2 times"),
        ("1,a,2\n", 'header has "1", "a", "2", but the columns are ID, NAME, V'),
        ('{"data": []}\n', 'have "data", but the columns are ID, NAME, V'),
        ('[{"a": 1}]', 'have "a"'),
        (b"PK\x03\x04\x14\x00\xc8", "Excel"),
        (CSV.encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_file_that_does_not_suit_is_refused(opened, data, message):
    with pytest.raises(DataError, match=message):
        read(opened(data))


def test_csv_holds_booleans_and_nested_values(opened):
    fields = [Field("ID", t.BOOLEAN), Field("NAME", t.ArrayType(t.INTEGER)), Field("V", t.DATE)]
    source = opened('id,name,v\nTRUE,"[1, 2]",1970-01-02\nFalse,,3\n', fields=fields)
    assert read(source) == ([(True, [1, 2], 1), (False, None, 3)], [])


def test_truncated_gzip_keeps_what_was_read(opened):
    data = gzip.compress("".join(f'{{"id":{n}}}\n' for n in range(50_000)).encode())
    ids = []
    with pytest.raises(DataError, match="cut short"):
        for batch in opened(data[: len(data) // 2]).batches():
            ids += [row.c0 for row in batch.rows]
    assert len(ids) > 10_000
    assert ids == list(range(len(ids)))


@pytest.mark.parametrize("form", ["{}\n{}\n{}\n", "[{},\n{},\n{}]"])
def test_record_past_the_limit_costs_only_itself(opened, monkeypatch, form):
    for module in (chunks, decoding):
        monkeypatch.setattr(module, "MOST_RECORD_BYTES", 100_000)
    records = [OBJECTS[0], {"name": '\\"}' * 100_000}, OBJECTS[1]]
    assert read(opened(form.format(*map(json.dumps, records)))) == (ROWS, [2])


def test_glob_is_sorted_and_a_missing_file_is_an_error(tmp_path):
    for name in ("b.csv", "a.csv"):
        (tmp_path / name).write_text(CSV)
    found = input_paths(f"{tmp_path}/*.csv")
    assert list(map(os.path.basename, found)) == ["a.csv", "b.csv"]
    for location in (f"{tmp_path}/*.json", f"{tmp_path}/c.csv", str(tmp_path)):
        with pytest.raises(DataError):
            open_file(*input_paths(location), FIELDS, NAMES)


def random_file(rng, kind):
    names = ["a", "b,c", 'd"e', "{[", None, *["f\ng"] * rng.randrange(2)][: rng.choice([1, 6])]
    rows = [(n, rng.choice(names), rng.choice([0.5, None, 1e-7])) for n in range(300)]
    objects = [dict(zip(NAMES, row, strict=True), x=[{"y": "]"}]) for row in rows]
    if kind == "csv":
        text = io.StringIO()
        csv.writer(text).writerows([["Title"], NAMES, *rows])
        return rows, "\ufeff" + text.getvalue()
    if kind == "array":
        return rows, json.dumps(objects, indent=rng.choice([None, 0, 2]))
    return rows, "\ufeff" + "".join(json.dumps(record) + "\n" for record in objects)


@pytest.mark.parametrize("kind", ["csv", "lines", "array"])
@pytest.mark.parametrize("seed", range(15))
def test_block_size_and_ranges_never_change_the_result(opened, monkeypatch, kind, seed):
    rng = random.Random(seed)
    rows, text = random_file(rng, kind)
    assert read(opened(text)) == (rows, [])
    for _ in range(rng.choice([0, 8])):
        at = rng.randrange(400, len(text))
        text = text[:at] + rng.choice('",\nx') + text[at:]
    whole = gathered(opened(text).batches())
    monkeypatch.setattr(input_file, "BLOCK_BYTES", rng.randrange(150, 400))
    source = opened(text)
    assert gathered(source.batches()) == whole
    if ranges := source.ranges(rng.choice([1, 500])):
        found, lines = ([], []), 0
        for start, end in ranges:
            for total, part in zip(
                found, gathered(source.read_range(start, end), lines), strict=True
            ):
                total += part
            lines += source.lines
        assert found == whole


def test_only_exact_splits_are_offered(opened):
    assert opened(CSV + '3,"a,""b",1\n').ranges(1) is not None
    for data in (CSV + '3,"a\nb",1\n', json.dumps(OBJECTS), gzip.compress(CSV.encode())):
        assert opened(data).ranges(1) is None


@pytest.mark.parametrize("data", [CSV, JSONL])
def test_before_gives_the_rows_that_precede_a_range(opened, data):
    source = opened(data)
    assert [row.c0 for row in source.before(source.ranges(1)[-1][0]).rows] == [1]
    assert source.before(0).rows == []


@pytest.mark.parametrize("start", ['{"id":1}\n', "id,name,v\n1,,\n", '[{"id":1}', '{\n "id":1\n}'])
def test_live_input_yields_what_has_arrived(start):
    reading, writing = os.pipe()
    os.write(writing, start.encode())
    source = open_file(f"/dev/fd/{reading}", FIELDS, NAMES)
    assert (source.live, source.size, source.ranges(1)) == (True, None, None)
    assert next(source.batches()).rows[0].c0 == 1
    os.close(reading)
    os.close(writing)


def test_thread_that_waits_for_standard_input_lets_the_process_exit():
    program = """if True:
        import threading
        from tailrace.connectors.file.paths import open_file
        batches = open_file("-", [], []).batches()
        next(batches)
        threading.Thread(target=list, args=[batches], daemon=True).start()
    """
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as process:
        process.stdin.write(b'{"id":1}\n')
        process.stdin.flush()
        assert process.wait(60) == 0
