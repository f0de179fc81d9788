"""`tailrace credentials`: prints a line for a server's `--credentials` file."""

import sys
from argparse import ArgumentParser, Namespace
from getpass import getpass
from secrets import token_hex

from tailrace.model.errors import UsageError
from tailrace.server.hashes import ROLES, password_entry, token_entry

EXAMPLES = """
tailrace credentials ana --role read >> credentials.txt
tailrace credentials gateway --role write --token >> credentials.txt
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="the user, or a label for the token")
    add("--role", choices=list(ROLES), required=True, help="write may only insert")
    add("--token", action="store_true", help="make a random token, and ask for no password")


def main(options: Namespace) -> int:
    name = options.name
    if not name.isprintable() or ":" in name or name != name.strip() or name[:1] in ("", "#"):
        fix = "Give one with no colon, and with no # or space at its start."
        raise UsageError(f"{name!r} cannot be a name.", fix=fix)
    if options.token:
        token = token_hex(32)
        print(f"The token, which is not shown again: {token}", file=sys.stderr)
        print(token_entry(name, token, options.role))
    else:
        print(password_entry(name, _read_password(), options.role))
    return 0


def _read_password() -> bytes:
    """Spaces at its end do not count, because the server ignores them too."""
    if sys.stdin.isatty():
        password = getpass("Password: ").encode()
        if getpass("Again: ").encode() != password:
            raise UsageError("The two passwords differ.")
    else:
        password = sys.stdin.buffer.readline()
    if not password.strip():
        raise UsageError("The password is empty.", fix="Type it, or give it on standard input.")
    return password.rstrip()
