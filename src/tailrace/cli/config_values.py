"""Text in a `--config` file: variables of the environment, and paths relative to the file."""

import os
import re
from glob import escape
from typing import Any
from urllib.parse import quote, unquote

_VARIABLE = re.compile(r"\$\$\{|\$\{([^}]*)\}")
_LOGIN = re.compile(r"://[^/?#]*@")
# An option's metavar says whether it is a path, or an address that may be one.
_PATH = re.compile(r"(FILE|DIR|SCRIPT)(\.\w+)?")
_ADDRESS = re.compile(r"(\[TOPIC=\])?(SOURCE|SINK|URL)")
_TOPIC = re.compile(r"[\w.@-]+=")
_PATH_IN_URL = re.compile(r"(^sqlite:///|[?&](?:\w+_file|properties)=)([^?&]+)")


def expanded(value: Any) -> Any:
    """Put the environment's value in the place of each `${NAME}`. `$${` stands for `${`."""
    if isinstance(value, dict):
        return {name: expanded(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(expanded, value))
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(found: re.Match[str]) -> str:
    if found[1] is None:
        return "${"
    if not (value := os.environ.get(found[1])):
        raise ValueError(f"the environment has no variable {found[1]}, or it is empty")
    # A password in a URL may hold characters such as / and @.
    login = _LOGIN.search(found.string)
    is_in_login = login is not None and login.start() < found.start() < login.end()
    return quote(value, safe="") if is_in_login else value


def relative_to(folder: str, text: str, metavar: str) -> str:
    """Return an option's value, with the relative paths in it starting from a folder."""
    if _PATH.fullmatch(metavar):
        return _joined(folder, text)
    if not _ADDRESS.fullmatch(metavar):
        return text
    topic = _TOPIC.match(text) if "=" in metavar else None
    start = topic.end() if topic else 0
    location = text[start:]
    if "://" in location:
        location = _PATH_IN_URL.sub(
            lambda found: found[1] + quote(_joined(folder, unquote(found[2]))), location
        )
    elif location not in ("", "-") and metavar != "URL":
        is_glob = metavar.endswith("SOURCE") and escape(location) != location
        is_glob = is_glob and not os.path.lexists(_joined(folder, location))
        location = _joined(escape(folder) if is_glob else folder, location)
    return text[:start] + location


def _joined(folder: str, path: str) -> str:
    if not path:
        raise ValueError("the path is empty")
    return os.path.join(folder, os.path.expanduser(path))
