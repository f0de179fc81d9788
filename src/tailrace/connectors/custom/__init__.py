"""Sources and sinks that a user has written in a Python file."""
