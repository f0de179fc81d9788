"""`--config FILE`: a command's options, from a TOML file.

The keys, their types and their checks all come from the command's own argparse options, so a new
option needs no code here. What is given on the command line replaces the file's value.
"""

import os
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Collection, Iterator
from typing import Any

from tailrace.cli.config_values import expanded, relative_to
from tailrace.model.errors import UsageError, suggest


def add_config(parser: ArgumentParser) -> None:
    summary = "these options as TOML; see docs/operating.md"
    parser.add_argument("--config", action=_Config, metavar="FILE", help=summary)


def file_or_table(path: str) -> str:
    """The type of an option that names a TOML file. In `--config`, a table may stand in for it."""
    return path


class _Config(Action):
    def __call__(self, *given: Any, **_: Any) -> None:
        parser, options, path = given[:3]
        options.config, options.config_parser = path, parser


def with_config(options: Namespace, parse: Callable[[], Namespace]) -> Namespace:
    """Add the file's values to the options that `parse` has given."""
    values = _read(options.config_parser, options.config)
    for action in values:  # Without a default, an option shows whether it was given.
        action.default = None
    options = parse()
    del options.config_parser
    for action, value in values.items():
        if getattr(options, action.dest) in (None, []):
            setattr(options, action.dest, value)
    return options


def _read(parser: ArgumentParser, path: str) -> dict[Action, Any]:
    actions, folder = dict(_keys(parser)), os.path.dirname(os.path.abspath(path))
    values: dict[Action, Any] = {}
    for key, written in _load(path).items():
        if (action := actions.get(key.replace("_", "-"))) is None:
            cause = f"{path}: `{parser.prog}` has no setting {key}."
            raise UsageError(cause, fix=suggest(key, actions, "settings"))
        try:
            _check_no_setting_in(written, action, actions)
            value = _value(action, written, folder)
            if action in values and not _is_list(action):
                raise ValueError("it is given twice")
        except (ValueError, ArgumentTypeError) as error:
            raise UsageError(f"{path}: {key} is wrong: {str(error).rstrip('.')}.") from None
        values[action] = values[action] + value if action in values else value
    return values


def _load(path: str) -> dict[str, Any]:
    import tomllib  # Few runs need it.

    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not TOML: {error}.") from None


def _keys(parser: ArgumentParser) -> Iterator[tuple[str, Action]]:
    for action in parser._actions:
        if not action.option_strings:  # Such as `scripts`, or `sources` for SOURCE...
            yield action.dest, action
            yield f"{str(action.metavar).partition('.')[0].lower()}s", action
        elif action.default is not SUPPRESS and not isinstance(action, _Config):
            yield action.option_strings[-1].removeprefix("--"), action


def _check_no_setting_in(written: object, action: Action, settings: Collection[str]) -> None:
    """A line that is added at the end of a file belongs to its last table.

    A word such as `port` could be a topic's or a variable's name, and so is let through.
    """
    for name in written if isinstance(written, dict) and _is_list(action) else ():
        if "-" in name and name in settings:
            raise ValueError(f"it holds the setting {name}, which must stand above the first table")


def _is_list(action: Action) -> bool:
    return action.nargs in ("*", "+") or isinstance(action.default, list)


def _value(action: Action, written: object, folder: str) -> Any:
    if action.nargs == 0:
        if not isinstance(written, bool):
            raise ValueError("write true or false")
        return action.const if written else action.default
    if isinstance(written, dict) and action.type is file_or_table:
        return expanded(written)
    if not _is_list(action):
        return _item(action, written, folder)
    if isinstance(written, dict) and "=" in str(action.metavar):
        written = [
            f"{name}={_text(each)}" for name, value in written.items() for each in _listed(value)
        ]
    return [_item(action, each, folder) for each in _listed(written)]


def _listed(written: object) -> list[object]:
    return written if isinstance(written, list) else [written]


def _text(written: object) -> str:
    if isinstance(written, dict | list):
        raise ValueError("write one value, not a list or a table")
    return str(written).lower() if isinstance(written, bool) else str(written)


def _item(action: Action, written: object, folder: str) -> Any:
    text = expanded(_text(written))
    if callable(action.type) and action.type not in (str, file_or_table):
        try:
            value = action.type(text)
        except ValueError:
            raise ValueError(f"write a {'whole ' * (action.type is int)}number") from None
        if isinstance(value, int | float) and written == str(value):
            raise ValueError("write a number, with no quotes")
    elif isinstance(written, str):
        value = relative_to(folder, text, str(action.metavar))
    else:
        raise ValueError("write text, in quotes")
    if action.choices and value not in action.choices:
        raise ValueError(f"write one of {', '.join(map(str, action.choices))}")
    return value
