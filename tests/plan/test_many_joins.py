"""Every order of streams, tables and kinds of join, for three sources."""

import random
from itertools import product

import pytest

import tailrace
from tailrace.model.errors import AnalysisError

KINDS = ("INNER", "LEFT", "RIGHT", "FULL")


def declare(db, shapes):
    for name, shape in zip("abc", shapes, strict=True):
        kind, key = ("TABLE", "PRIMARY KEY") if shape == "T" else ("STREAM", "KEY")
        db.execute(f"""CREATE {kind} {name} (id INT {key}, v INT)
            WITH (kafka_topic='{name}', value_format='JSON');""")


def survives(kind, has_left, has_right):
    kept = {"INNER": False, "LEFT": has_left, "RIGHT": has_right, "FULL": has_left or has_right}
    return (has_left and has_right) or kept[kind]


@pytest.mark.parametrize(("first", "second", "on"), list(product(KINDS, KINDS, "ab")))
def test_tables_meet_on_the_key_of_the_joins_before(first, second, on):
    chance, tables = random.Random(3), {name: {} for name in "abc"}
    with tailrace.connect() as db:
        declare(db, "TTT")
        db.execute(f"""CREATE TABLE j AS
            SELECT {"ROWKEY" if second == "FULL" else f"{on}.id"} AS id, a.v x, b.v y, c.v z
            FROM a {first} JOIN b ON a.id = b.id {second} JOIN c ON {on}.id = c.id;""")
        for step in range(60):
            name, key = chance.choice("abc"), chance.randrange(3)
            tables[name][key] = value = chance.choice([step, step, None])
            db.insert(name, [{"id": key, "v": value, "$deleted": value is None}])
            expected = set()
            for key in range(3):
                x, y, z = (table.get(key) for table in tables.values())
                has_left = survives(first, x is not None, y is not None)
                if survives(second, has_left, z is not None):
                    expected.add((key, x, y, z) if has_left else (key, None, None, z))
            assert {tuple(row.values()) for row in db.query("SELECT * FROM j;")} == expected


@pytest.mark.parametrize("shapes", ["SSS", "SST", "STS", "STT", "TSS", "TST", "TTS"])
def test_each_step_follows_the_rules_of_two_sources(shapes):
    for kinds in product(KINDS, KINDS):
        steps = list(zip(kinds, "bc", shapes[1:], strict=True))
        joins = " ".join(
            f"{kind} JOIN {name} {'WITHIN 1 HOUR' * (shape == 'S')} ON a.id = {name}.id"
            for kind, name, shape in steps
        )
        query = f"SELECT a.v x, b.v y, c.v z FROM a {joins} EMIT CHANGES;"
        with tailrace.connect() as db:
            declare(db, shapes)
            if shapes[0] == "T" or any(s == "T" and k in ("RIGHT", "FULL") for k, _, s in steps):
                with pytest.raises(AnalysisError):
                    db.subscribe(query)
                continue
            rows = db.subscribe(query)
            for value, name in enumerate("cba"):
                db.insert(name, [{"id": 1, "v": value}])
            assert list(rows.poll())[-1] == {"X": 2, "Y": 1, "Z": 0}
