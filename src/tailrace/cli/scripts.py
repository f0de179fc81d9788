"""SQL files, and the variables that the command line gives them."""

from collections.abc import Sequence

from tailrace.model.errors import Script, UsageError


def read_script(path: str) -> Script:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return Script(path, file.read())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text.", fix="Save it as UTF-8.") from None


def read_variables(definitions: Sequence[str]) -> dict[str, str]:
    for definition in definitions:
        if "=" not in definition:
            raise UsageError(f"--define {definition} has no value.", fix="Write NAME=VALUE.")
    return dict(definition.split("=", 1) for definition in definitions)
