"""Sources and sinks of your own, in a Python file that `--connectors` loads."""

from tailrace.connectors.custom.definitions import sink, source

__all__ = ["sink", "source"]
