"""Event-time streaming SQL. Start with `tailrace.connect()`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tailrace.api.connection import Connection, connect
    from tailrace.api.results import Subscription
    from tailrace.formats.frames import Rows
    from tailrace.model.errors import (
        AnalysisError,
        DataError,
        ParseError,
        QueryStopped,
        SqlError,
        StorageError,
        TailraceError,
        UsageError,
    )
    from tailrace.model.records import Skip

__all__ = [
    "AnalysisError",
    "Connection",
    "DataError",
    "ParseError",
    "QueryStopped",
    "Rows",
    "Skip",
    "SqlError",
    "StorageError",
    "Subscription",
    "TailraceError",
    "UsageError",
    "connect",
]

# Imported on first use, so that the command line loads only what it needs.
_HOMES = ("model.errors", "model.records", "api.connection")


def __getattr__(name: str) -> Any:
    if name in __all__:
        modules = (import_module(f"tailrace.{home}") for home in _HOMES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module 'tailrace' has no attribute {name!r}")
