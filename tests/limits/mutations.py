"""Ways to damage text, bytes and JSON values, each steered by a seeded generator."""

import json
import re

NUMBERS = [0, -1, 1, 7, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63), 2**64, 10**400, 1e308, 5e-324]
TEXTS = [
    *(
        "",
        " ",
        "a",
        "é🔥",
        "\0",
        "\ud800",
        "'",
        '"',
        "\\",
        "{0}",
        "%s",
        "${v}",
        "../x",
        "a,b",
        "\n",
    ),
    *("NaN", "-Infinity", "1e999", "1e-999999999", "²", "٣", "9" * 5000, "true", "null", "UTC"),
    *("2026-06-08T10:00:00Z", "0001-01-01T00:00:00+18:00", "9999-12-31T23:59:59-18:00", "24:00"),
]
VALUES = [*NUMBERS, *TEXTS, None, True, 0.5, float("nan"), float("inf"), [], {}, [[]], {"": None}]
SCRAPS = [
    *(bytes([each]) for each in b'\0\xff\xc3\r\n\t"\\,;:[]{} -.e0'),
    *(
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\x1f\x8b",
        b"\\ud800",
        b"[" * 3000,
        b'{"a":' * 3000,
        b"1" * 5000,
    ),
]
_SQL_TOKEN = re.compile(r"'(?:[^']|'')*'|`[^`]*`|[\d.]+|\w+|->|=>|:=|\S")


def sql_tokens(sql):
    return _SQL_TOKEN.findall(re.sub(r"--.*", "", sql))


def sql_text(text):
    return "'" + text.replace("'", "''") + "'"


def mutate_sql(rng, sql, words):
    """Most changes keep a token's kind, so that the statement often gets past the parser."""
    tokens = sql_tokens(sql) or [";"]
    at, roll = rng.randrange(len(tokens)), rng.random()
    literals = [index for index, token in enumerate(tokens) if token[0] in "'0123456789"]
    if roll < 0.45 and literals:
        at = rng.choice(literals)
        is_text = tokens[at][0] == "'"
        tokens[at] = sql_text(rng.choice(TEXTS)) if is_text else str(rng.choice([*NUMBERS, "NULL"]))
    elif roll < 0.85:
        tokens[at] = rng.choice(rng.choice([tokens, words]))
    else:
        tokens[at : at + rng.randrange(3)] = rng.choices(words, k=rng.randrange(3))
    return " ".join(tokens)


def mutate_value(rng, value):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(VALUES)
    changed = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del changed[key]
    else:
        changed[key] = mutate_value(rng, value[key])
    return changed


def mutate_bytes(rng, data):
    at = rng.randrange(len(data) + 1)
    return data[:at] + rng.choice([b"", *SCRAPS]) + data[at + rng.choice([0, 0, 1, 5, len(data)]) :]


def damaged_json(rng, value):
    for _ in range(rng.randrange(3)):
        value = mutate_value(rng, value)
    data = json.dumps(value).encode()
    return mutate_bytes(rng, data) if rng.random() < 0.25 else data
