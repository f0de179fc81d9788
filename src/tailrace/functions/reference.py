"""Writes the function reference from the definitions.

python -m tailrace.functions.reference > docs/functions.md
"""

import sys
from decimal import Decimal

from tailrace.functions.registry import AGGREGATES, FAMILIES, Description, Functions
from tailrace.model.text import decimal_text, double_text

COMMAND = "python -m tailrace.functions.reference > docs/functions.md"

_INTRODUCTION = f"""\
# Functions

<!-- Generated from the definitions by: {COMMAND} -->

`SHOW FUNCTIONS` lists these, and `DESCRIBE FUNCTION name` prints one.
To add your own, see [Python functions](python-functions.md).

- A scalar function gives NULL if an argument is NULL, unless its description says otherwise.
- A *failure* is written to the processing log. The column becomes NULL and the query goes on.
- Arguments widen from INTEGER to BIGINT to DECIMAL to DOUBLE, and text is read as a DATE, TIME or
  TIMESTAMP where one is needed.
- In a signature, `[x]` is optional and `x...` is any number of arguments. `T`, `U`, `K` and `V`
  stand for any type, and `PRIMITIVE` for any but ARRAY, MAP and STRUCT.
- Examples show a TIMESTAMP as epoch milliseconds, a DATE as epoch days and a TIME as milliseconds
  of the day. In an aggregate's example, `where` lists the rows.
"""


def render() -> str:
    functions = Functions()
    families: dict[str, list[Description]] = {
        title: [] for title in sorted([AGGREGATES, *FAMILIES.values()])
    }
    for description in map(functions.describe, functions.names()):
        families[description.family].append(description)
    index = ["| Family | Functions |", "|---|---|"]
    sections = []
    for title, members in families.items():
        links = ", ".join(f"[{each.name}](#{each.name.lower()})" for each in members)
        index.append(f"| {title} | {links} |")
        sections += [f"## {title}\n", *map(_entry, members)]
    return "\n".join([_INTRODUCTION, *index, "", *sections])


def _entry(description: Description) -> str:
    examples = [f"{sql}  -- {_shown(value)}" for sql, value in description.examples.items()]
    parts = [f"### {description.name}", _block("text", *description.signatures), description.doc]
    return "\n\n".join([*parts, _block("sql", *examples)] if examples else parts) + "\n"


def _block(language: str, *lines: str) -> str:
    return "\n".join([f"```{language}", *lines, "```"])


def _shown(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"bytes {value.hex(' ')}"
        case float():
            return double_text(value)
        case Decimal():
            return decimal_text(value)
        case list():
            return f"[{', '.join(map(_shown, value))}]"
        case dict():
            return f"{{{', '.join(f'{key}: {_shown(part)}' for key, part in value.items())}}}"
    return str(value)


if __name__ == "__main__":
    sys.stdout.buffer.write(render().encode())
