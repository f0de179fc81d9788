"""Maps in packed pages have the entries that they would have without, and take far less room."""

from contextlib import closing
from decimal import Decimal
from itertools import chain, islice
from math import inf, nan
from random import Random

import pytest

from tailrace.model.memory import MemoryBudget
from tailrace.state import journaled_entries, packed_entries
from tailrace.state.database import Database
from tailrace.state.journaled_entries import JournaledEntries
from tailrace.state.page_codec import decode_page, encode_page, find_in_page
from tailrace.state.values import pack

ODD = [None, True, 0, 1, 1.0, 0.0, -0.0, nan, inf, 1e308, 5e-324, 2**63, 2**64 - 1, -(2**63), 2**70]
ODD += ["", "d1", b"d1", [], [[1], [2.5]], (1, "a"), {3}, {"a": [1]}, {1: 2}, Decimal("1.50")]
COLUMNS = [
    lambda random, key: key[0],
    lambda random, key: 7,
    lambda random, key: None,
    lambda random, key: random.choice(ODD),
    lambda random, key: random.choice([0.0, -0.0, 2.5]),
    lambda random, key: random.choice([nan, -inf, 1e308, 1e18, 0.1, 0.1, 0.1]),
    lambda random, key: random.choice([2**64 - 1, 2**63 - 1, -(2**63), 0]),
    lambda random, key: random.randrange(-(2 ** random.randrange(64)), 300),
    lambda random, key: random.random(),
    lambda random, key: round(random.gauss(0, 50), 2),
    lambda random, key: sum(round(random.gauss(50, 2), 2) for _ in range(9)),
    lambda random, key: [10**12 + 500 * n + random.randrange(9) for n in range(key[1] % 5)],
]


@pytest.mark.parametrize("seed", range(60))
def test_a_page_gives_back_the_very_bytes(seed):
    random = Random(seed)
    columns, pairs = random.choices(COLUMNS, k=random.randrange(7)), []
    for number in range(random.choice([1, 2, 30, 256])):
        key = f"d{number // 3}", number
        value = [column(random, key) for column in columns]
        value = random.choice(ODD) if random.random() < 0.05 else value + value[:2]
        pairs.append((pack(key if seed % 4 else number), pack(value)))
    page = encode_page(pairs := sorted(pairs))
    assert decode_page(*page) == pairs
    assert [(key, find_in_page(*page, key)) for key, _ in pairs] == pairs
    assert find_in_page(*page, pack("absent")) is find_in_page(*page, b"\xff") is None


@pytest.mark.parametrize("seed", range(4))
def test_entries_are_those_last_committed_wherever_packing_is_cut_off(seed, tmp_path, monkeypatch):
    small = {"_MANY_CHANGES": 15, "_BUSY_COMMITS": 3, "_CHANGES_PER_MOVE": 5, "_FEWEST_TO_PACK": 12}
    for name, value in small.items():
        monkeypatch.setattr(journaled_entries, name, value)
    for name, value in {"_IDLE_COMMITS": 1, "MOST_ENTRIES": 7, "FEWEST_PACKED": 2}.items():
        monkeypatch.setattr(packed_entries, name, value)
    random, expected, most_pages = Random(seed), {1: {}, 2: {}}, 0
    all_keys = [pack(f"k{number}") for number in range(50)]
    with closing(Database(str(tmp_path))) as database:
        sql = database.sql
        sql.execute("PRAGMA synchronous = OFF")
        sql.executemany("INSERT INTO maps VALUES (?1, ?1, '', '', 0)", [[1], [2]])
        sql.commit()
        entries = JournaledEntries(sql, MemoryBudget())
        for step in range(80):
            map_id, action = random.choice([1, 2]), random.random()
            own, keys = expected[map_id], random.sample(all_keys, random.choice([1, 3, 10, 30]))
            if action < 0.35:
                put = random.choice([entries.put, entries.put_through])
                put(map_id, keys, values := [pack([step, key]) for key in keys])
                entries.pack_when_idle(map_id, 1)
                own.update(zip(keys, values, strict=True))
            elif action < 0.45:
                entries.delete(map_id, keys)
                expected[map_id] = {key: own[key] for key in own if key not in keys}
            elif action < 0.47:
                entries.drop(map_id)
                own.clear()
            elif action < 0.6:  # As after a kill.
                entries.pack(20, only_idle=False)
                sql.rollback()
                entries = JournaledEntries(sql, MemoryBudget())
            own, reading = expected[map_id], chain.from_iterable(entries.pages(map_id))
            begun = list(islice(reading, 3))
            entries.settle()
            assert [*begun, *reading] == sorted(own.items())
            sql.commit()
            most_pages = max(most_pages, *sql.execute("SELECT count(*) FROM packed").fetchone())
            for seen in (JournaledEntries(sql, MemoryBudget()), entries):
                assert [seen.get(map_id, key) for key in all_keys] == list(map(own.get, all_keys))
                assert seen.count(map_id) == seen.counts().get(str(map_id), 0) == len(own)
                assert list(seen.keys(map_id)) == sorted(own)
                assert list(chain(*seen.pages(map_id))) == sorted(own.items())
            sql.commit()
    assert most_pages > 5
