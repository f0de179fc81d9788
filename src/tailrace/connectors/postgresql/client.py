"""Connections to PostgreSQL, and their errors. None quotes a URL, as it may hold a password."""

import re
from difflib import get_close_matches
from typing import Any

from tailrace.model.errors import DataError, UsageError

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
    from psycopg.types.string import TextLoader
except ImportError:
    raise UsageError(
        "PostgreSQL needs psycopg, which is not installed.",
        fix="Run: pip install 'psycopg[binary]>=3.2,<4'",
    ) from None

Connection = psycopg.Connection[tuple[Any, ...]]
Error = psycopg.Error

# Without these, a server that has vanished would be waited for as long as the system's TCP waits.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "fallback_application_name": "tailrace",
}
_SETTINGS = "SET lock_timeout = '10s'; SET TimeZone = 'UTC'; SET DateStyle = 'ISO'"
# Python cannot hold all their values, such as `infinity`. As text, such a value costs only its row.
_READ_AS_TEXT = ("timestamp", "timestamptz", "date", "time", "interval", "inet", "cidr")
# The classes of SQLSTATE that blame a row: cardinality, data, a constraint, a view's CHECK OPTION,
# a limit such as the size of an index entry, and an exception that a trigger raises.
_ROW_FAULTS = ("21", "22", "23", "44", "54", "P0")
# A table or a key that another connection has just made or dropped, and a standby server.
_PASSING_FAULTS = ("23505", "42P07", "42P01", "25006")


def parameters_of(url: str) -> dict[str, Any]:
    """Return what libpq reads from a URL. It would take a stray @ or / for the end of a login."""
    scheme, _, rest = url.partition("://")
    try:
        if re.fullmatch(r"([^@/?]*@)?[^@]*", rest):
            _check_options(rest)
            parameters = conninfo_to_dict(f"{scheme.lower()}://{rest}")
            if re.fullmatch(r"[0-9,]*", str(parameters.get("port", ""))):
                return parameters
    except (Error, ValueError):
        pass
    raise UsageError(
        "The address is not of the form postgresql://[USER[:PASSWORD]@]HOST[:PORT]/DB?table=T, "
        "or has an option that libpq does not know.",
        fix="In a password, write @ as %40, / as %2F, ? as %3F and % as %25; or set PGPASSWORD.",
    )


def _check_options(address: str) -> None:
    """Only a word that is much like an option is quoted, as any other could be of a password."""
    known = [each.keyword.decode() for each in psycopg.pq.Conninfo.get_defaults()]
    for name in re.findall(r"[?&](\w+)=", address):
        alike = get_close_matches(name, [*known, "table", "refresh"], n=1, cutoff=0.75)
        if alike and name not in (*known, "ssl", "requiressl"):
            cause = f"A PostgreSQL address has no option {name}."
            raise UsageError(cause, fix=f"Did you mean {alike[0]}?")


def connect(parameters: dict[str, Any]) -> Connection:
    """Statements are not prepared, as a pooler may give each transaction another server process."""
    connection = psycopg.connect(
        make_conninfo("", **(_DEFAULTS | parameters | {"client_encoding": "UTF8"})),
        autocommit=True,
        prepare_threshold=None,
        cursor_factory=psycopg.RawCursor,
    )
    for name in _READ_AS_TEXT:
        connection.adapters.register_loader(name, TextLoader)
    connection.execute(_SETTINGS)
    return connection


def blames_row(error: Error) -> bool:
    return (error.sqlstate or "").startswith(_ROW_FAULTS)


def cause_of(error: Error) -> str:
    text = error.diag.message_primary or str(error).strip().partition("\n")[0]
    return f"{' '.join(text.split()).rstrip('.')}."


def failure(name: str, error: Error) -> DataError:
    """An error of a login has no SQLSTATE, so only its text shows that waiting will not help."""
    cause = cause_of(error)
    is_refused = re.search(r"authentication failed|no password|does not exist", cause)
    is_outage = isinstance(error, psycopg.OperationalError) and not is_refused
    may_pass = is_outage or error.sqlstate in _PASSING_FAULTS
    return DataError(f"Cannot use {name}: {cause}", may_pass=may_pass)
