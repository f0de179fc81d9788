"""Requests that only ask how a server is doing, which it can answer without its cluster."""

from tailrace.model.errors import Script, TailraceError
from tailrace.sql.parser import parse
from tailrace.sql.statements import Show

_MOST_CHARACTERS = 1000  # A longer script is not parsed twice to find out.


def asks_for_status(script: Script) -> bool:
    if len(script.text) > _MOST_CHARACTERS:
        return False
    try:
        statements = parse(script, {}, ())
        return all(isinstance(s, Show) and s.what in ("QUERIES", "ALERTS") for s in statements)
    except TailraceError:  # It is reported when the script is run.
        return False
