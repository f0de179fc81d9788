"""What a run in memory was told. A worker process builds the same run again from it."""

from msgspec import Struct

from tailrace.model.errors import Script


class RunSetup(Struct):
    functions: list[str]  # The paths of Python files.
    scripts: list[Script]
    variables: dict[str, str]
    inputs: list[str]
    outputs: list[str]
    format: str | None
    max_memory: int
