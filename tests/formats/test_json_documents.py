"""Whole runs of records are cut as they are when their bytes come one by one."""

import json
import random

import pytest

from tailrace.formats.json_documents import DocumentCutter


def records(text, size):
    cutter = DocumentCutter(most_bytes=10**6)
    parts = [cutter.cut(text[at : at + size]) for at in range(0, len(text) + size, size)]
    found = [each for part in parts for each in zip(part.lines, part.texts, strict=True)]
    return found, [each for part in parts for each in part.unreadable]


@pytest.mark.parametrize("seed", range(40))
def test_the_size_of_chunks_changes_no_record_and_no_line(seed):
    chance = random.Random(seed)
    values = [1, 'a "{" \\', {"id": 2}, [{"id": 3}, {"id": [4]}], None]
    indent = chance.choice([None, 2])
    items = [json.dumps({"id": n, "v": chance.choice(values)}, indent=indent) for n in range(60)]
    for _ in range(seed % 4):
        items[chance.randrange(60)] = chance.choice(["7", "[1]", "{}", '{"id":}', '{"id": 1,}'])
    text = "[\n{}\n]".format(chance.choice([",", " ,\r\n"]).join(items))
    text = (text if seed % 3 else "\n".join(items).replace("[1]", "7")).encode()
    one_by_one = records(text, 1)
    assert len(one_by_one[0]) == 60
    assert records(text, 500) == records(text, len(text)) == one_by_one


def test_an_opening_that_overlaps_itself_is_searched_past():
    text = b'[{":{":{":1'
    assert records(text, len(text)) == records(text, 1)
